package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

func (a *app) logsCommand() *cli.Command {
	return &cli.Command{
		Name:      "logs",
		Usage:     "Print a job's whole log",
		ArgsUsage: "[JOB]",
		Description: "With a name, it prints exactly what that job's steps printed when it last had its turn.\n" +
			"Without one, it prints all jobs of the last run, and with a matrix job's name its instances,\n" +
			"each line behind its job's name.\n\nExample: ingot logs test | less -R",
		Flags: []cli.Flag{
			&cli.StringFlag{Name: "run", Usage: "use the newest run whose id contains `ID`"},
			&cli.StringFlag{Name: "service", Usage: "print the log of the job's service `NAME` instead"},
		},
		Action: a.logs,
	}
}

func (a *app) logs(ctx context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 0, 1); err != nil {
		return err
	}
	p, err := findProject(cmd)
	if err != nil {
		return err
	}
	s, err := openUnleased()
	if err != nil {
		return err
	}
	name := cmd.Args().First()
	outcomes, err := findLogs(s.history(p), cmd.String("run"), name)
	if err != nil {
		return err
	}
	if service := cmd.String("service"); service != "" {
		i := slices.IndexFunc(outcomes[0].Services, func(s job.StepResult) bool { return s.Name == service })
		if len(outcomes) > 1 || i < 0 {
			return fault.Mistake(fmt.Errorf("there is no log of a service %q", service),
				"name a job that started it; a cached job starts none")
		}
		return printLog(interruptible{ctx, a.stdout}, s.blobs, name, outcomes[0].Services[i], false)
	}
	out := bufio.NewWriter(interruptible{ctx, a.stdout})
	for _, outcome := range outcomes {
		for _, step := range slices.Concat(outcome.Earlier, outcome.Result.Steps) {
			if err := printLog(out, s.blobs, outcome.Name, step, outcome.Name != name); err != nil {
				return errors.Join(err, out.Flush())
			}
		}
	}
	return out.Flush()
}

// findLogs returns the named job, or all jobs, from the newest run in which it got as far as a step.
func findLogs(runs history.History, id, name string) ([]job.Outcome, error) {
	for record, err := range runs.Records(id) {
		if err != nil {
			return nil, err
		}
		outcomes := slices.DeleteFunc(record.Jobs, func(o job.Outcome) bool {
			return !isNamed(o, name) || len(o.Services)+len(o.Earlier) == 0 &&
				!slices.ContainsFunc(o.Result.Steps, func(s job.StepResult) bool { return s.Status != job.Skipped })
		})
		if len(outcomes) > 0 {
			return outcomes, nil
		}
	}
	message := "no run in this folder has a log"
	if id != "" {
		message = fmt.Sprintf("no run with the id %q has a log", id)
	}
	if name != "" {
		message += fmt.Sprintf(" of job %q", name)
	}
	return nil, fault.Mistake(errors.New(message),
		"`ingot runs` lists the runs; a run's logs are there once it has ended")
}

func printLog(out io.Writer, blobs *cas.Store, name string, step job.StepResult, prefixed bool) error {
	if step.Status == job.Skipped {
		return nil
	}
	if prefixed {
		_, _ = fmt.Fprintf(out, "%s > %s\n", name, step.Name)
		lines := report.NewLineWriter(out, name+" | ")
		defer func() { _ = lines.Flush() }()
		out = lines
	}
	if step.Log == nil {
		return nil
	}
	err := blobs.Copy(out, step.Log.Digest)
	if errors.Is(err, fs.ErrNotExist) {
		return fault.WithFix(fmt.Errorf("the log of step %q in job %s was evicted", step.Name, name),
			"run the job again; a larger disk-budget keeps logs longer")
	}
	return err
}

// interruptible stops a long copy at Ctrl-C.
type interruptible struct {
	ctx context.Context
	w   io.Writer
}

func (i interruptible) Write(p []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.w.Write(p)
}
