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

	"github.com/ingot-ci/ingot/internal/cli/report/progress"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/local"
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

// openJobQuery opens the project's records for a command that takes a job's name and --run.
func openJobQuery(cmd *cli.Command) (*local.State, local.JobQuery, error) {
	if err := wantArgs(cmd, 0, 1); err != nil {
		return nil, local.JobQuery{}, err
	}
	here, err := findProject(cmd)
	if err != nil {
		return nil, local.JobQuery{}, err
	}
	state, err := local.OpenUnleased()
	if err != nil {
		return nil, local.JobQuery{}, err
	}
	return state, local.JobQuery{Runs: state.History(here), RunID: cmd.String("run"), Name: cmd.Args().First()}, nil
}

func (a *app) logs(ctx context.Context, cmd *cli.Command) error {
	state, query, err := openJobQuery(cmd)
	if err != nil {
		return err
	}
	outcomes, err := query.LastLogged()
	if err != nil {
		return err
	}

	stdout := interruptibleWriter{ctx: ctx, w: a.stdout}
	if name := cmd.String("service"); name != "" {
		services := outcomes[0].Services
		i := slices.IndexFunc(services, func(service job.StepResult) bool { return service.Name == name })
		if len(outcomes) > 1 || i < 0 {
			return fault.Mistake(fmt.Errorf("there is no log of a service %q", name),
				"name a job that started it; a cached job starts none")
		}
		return printLog(stdout, state.Blobs, query.Name, services[i], false)
	}

	out := bufio.NewWriter(stdout)
	for _, outcome := range outcomes {
		prefixed := outcome.Name != query.Name
		for _, step := range slices.Concat(outcome.Earlier, outcome.Result.Steps) {
			if err := printLog(out, state.Blobs, outcome.Name, step, prefixed); err != nil {
				return errors.Join(err, out.Flush())
			}
		}
	}
	return out.Flush()
}

// printLog prints the log of a step of the named job. If prefixed is true, the step gets a heading, and each line
// starts with the job's name.
func printLog(out io.Writer, blobs *cas.Store, name string, step job.StepResult, prefixed bool) error {
	if step.Status == job.Skipped {
		return nil
	}
	if prefixed {
		_, _ = fmt.Fprintf(out, "%s > %s\n", name, step.Name)
		lines := progress.NewLineWriter(out, name+" | ")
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

// interruptibleWriter fails once its context has ended, which stops a long copy at Ctrl-C.
type interruptibleWriter struct {
	ctx context.Context
	w   io.Writer
}

func (i interruptibleWriter) Write(p []byte) (int, error) {
	if err := i.ctx.Err(); err != nil {
		return 0, err
	}
	return i.w.Write(p)
}
