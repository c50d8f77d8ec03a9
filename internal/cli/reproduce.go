package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/evidence/reproduce"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/job"
)

func (a *app) reproduceCommand() *cli.Command {
	return &cli.Command{
		Name:      "reproduce",
		Usage:     "Build a run's artifacts and images again, and compare them with its evidence",
		ArgsUsage: "[JOB...]",
		Description: "Call it in a clone that has the run's commit. It reuses nothing, starts with empty caches, and leaves\n" +
			"out what may have side effects. Without --evidence or --run, it takes this folder's last signed run.\n\n" +
			"Example: ingot reproduce --evidence evidence --key ci.pub --sign-key second.key",
		Flags: slices.Concat([]cli.Flag{
			&cli.StringFlag{Name: "evidence", Usage: "rebuild the run of the bundle in `DIR`"},
			&cli.StringFlag{Name: "run", Usage: "rebuild this home's run whose id contains `ID`"},
			keyFlag(),
			&cli.StringFlag{Name: "sign-key", Usage: "sign a match with the key in `FILE`, and add that to the bundle"},
			&cli.StringFlag{Name: "output", Aliases: []string{"o"}, Usage: "write what was rebuilt to `DIR`/JOB"},
			&cli.BoolFlag{Name: "json", Usage: "print the result as JSON"},
			offlineFlag(),
		}, secretFlags(), executionFlags()),
		Action: a.reproduce,
	}
}

// original is the run that work reproduces.
type original struct {
	*evidence.Verified
	reproduce.Choice
	dir string
	// key signs a match. It may be nil.
	key *signing.Key
}

// locate returns the folder of the bundle to reproduce.
func (w *work) locate() (string, error) {
	cmd := w.cmd
	vault := w.state.vault()
	switch ids := vault.Runs(cmd.String("run")); {
	case cmd.IsSet("evidence") && cmd.IsSet("run"):
		return "", usageError(cmd, errors.New("--evidence and --run each name a run; give one"))
	case cmd.IsSet("evidence"):
		return cmd.String("evidence"), nil
	case cmd.IsSet("run") && len(ids) != 1:
		return "", fault.Mistake(fmt.Errorf("this home has the evidence of %s whose id contains %q",
			report.Count(len(ids), "run"), cmd.String("run")),
			"`ingot runs` lists runs; only those with --sign-key have evidence")
	case cmd.IsSet("run"):
		return vault.Bundle(ids[0]), nil
	default:
		here, _ := findProject(cmd)
		for record, err := range w.state.history(here).Records("") {
			if err == nil && slices.Contains(ids, record.ID) {
				return vault.Bundle(record.ID), nil
			}
		}
	}
	return "", fault.Mistake(errors.New("this folder has had no signed run"),
		"run with --sign-key, or name a bundle with --evidence")
}

// readOriginal verifies first, as the evidence decides which code runs, and with which values.
func (a *app) readOriginal(w *work) (*original, error) {
	o := &original{}
	trusted, err := readKeys(w.cmd)
	if err != nil {
		return nil, err
	}
	if !w.cmd.IsSet("evidence") && !w.cmd.IsSet("key") {
		trusted = append(trusted, w.state.vault().Keys()...)
	} else if len(trusted) == 0 {
		return nil, usageError(w.cmd, errNoKey)
	}
	if path := cmp.Or(w.cmd.String("sign-key"), w.state.config.SignKey); path != "" {
		o.key, err = signing.Read(path)
		if err != nil {
			return nil, err
		}
	}
	o.dir, err = w.locate()
	if err != nil {
		return nil, err
	}
	b, err := evidence.ReadBundle(o.dir)
	if err == nil {
		o.Verified, err = evidence.Verify(b, evidence.Trust{Runners: trusted})
	}
	if err != nil {
		a.screen.Check(false, "the evidence is refused: %v", err)
		return nil, exitFailed
	}
	if o.Run.Source.Commit == "" {
		return nil, fault.Mistake(fmt.Errorf("run %s was of files that are in no commit", o.Run.ID),
			"commit them, and run again")
	} else if o.Run.Source.Dirty {
		a.screen.Notice("the run had changes that its commit lacks, and the rebuild will not have them")
	}
	o.Choice, err = reproduce.Choose(o.Verified, w.names)
	return o, err
}

type reproducedJSON struct {
	Version    int           `json:"version"`
	Reproduced bool          `json:"reproduced"`
	Run        string        `json:"run"`
	Jobs       []rebuiltJSON `json:"jobs"`
	// Statement is the file of the signed match.
	Statement string `json:"statement,omitempty"`
}

type rebuiltJSON struct {
	Name        string                 `json:"name"`
	Rebuilt     bool                   `json:"rebuilt"`
	Matches     bool                   `json:"matches"`
	Reason      string                 `json:"reason,omitempty"`
	Differences []reproduce.Difference `json:"differences,omitempty"`
	Assumed     []string               `json:"assumed,omitempty"`
}

func (a *app) reproduce(ctx context.Context, cmd *cli.Command) error {
	w, err := openWork(cmd)
	if err != nil {
		return err
	}
	defer w.close()
	o, err := a.readOriginal(w)
	if err != nil {
		return err
	}
	if len(o.Rebuilt) == 0 && len(o.Barred) == 0 {
		return fault.Mistake(fmt.Errorf("run %s has made no artifact or image to compare", o.Run.ID), "")
	}
	// A job that was asked for by name must be shown to match.
	possible := len(o.Rebuilt) > 0 && (len(w.names) == 0 || len(o.Barred) == 0)
	w.original = o
	w.names = o.Run.Named
	if possible {
		err = a.prepare(ctx, w)
		if err == nil {
			err = a.execute(ctx, w)
		}
		if err != nil && !errors.Is(err, exitFailed) {
			return err
		}
	}
	document := reproducedJSON{Version: 1, Reproduced: possible, Run: o.Run.ID}
	for _, entry := range o.Run.Jobs {
		if reason := o.Barred[entry.Name]; reason != "" {
			document.Jobs = append(document.Jobs, rebuiltJSON{Name: entry.Name, Reason: reason})
		} else if o.Rebuilt[entry.Name] && possible {
			compared, err := w.compare(entry.Name)
			if err != nil {
				return err
			}
			document.Jobs = append(document.Jobs, compared)
			document.Reproduced = document.Reproduced && compared.Matches
		}
	}
	if document.Reproduced && o.key != nil {
		document.Statement, err = w.signMatch()
		if err != nil {
			return err
		} else if o.Signers[o.key.Public().ID()] {
			a.screen.Notice("this key has signed the original too, so no policy counts its match")
		}
	}
	err = nil
	if cmd.Bool("json") {
		err = report.PrintJSON(a.stdout, document)
	} else {
		a.printReproduced(document)
	}
	if !document.Reproduced {
		return cmp.Or(err, error(exitFailed))
	}
	return err
}

func (w *work) rebuilt(name string) job.Outcome {
	if i := slices.IndexFunc(w.outcomes, func(o job.Outcome) bool { return o.Name == name }); i >= 0 {
		return w.outcomes[i]
	}
	return job.Outcome{Status: job.Skipped, Why: []string{"the commit's pipeline has no such job"}}
}

func (w *work) compare(name string) (rebuiltJSON, error) {
	was := w.original.Jobs[name]
	is := w.rebuilt(name)
	differences, err := reproduce.Compare(w.state.blobs, was, is)
	compared := rebuiltJSON{
		Name:        name,
		Rebuilt:     true,
		Matches:     len(differences) == 0,
		Differences: differences,
		Assumed:     w.original.Assumed[name],
	}
	if !compared.Matches && is.Result.Key != "" && is.Result.Key != was.Key {
		compared.Reason = "what it was given differs too, or else the release that built it had other keys"
	}
	return compared, err
}

func (w *work) signMatch() (path string, err error) {
	o := w.original
	match := evidence.Reproduction{
		Commit:   o.Run.Source.Commit,
		Started:  w.began.UTC(),
		Finished: time.Now().UTC(),
		Runner:   w.state.runner(o.key),
	}
	var subjects []evidence.Subject
	for _, entry := range o.Run.Jobs {
		if !o.Rebuilt[entry.Name] {
			continue
		}
		result := w.rebuilt(entry.Name).Result
		match.Jobs = append(match.Jobs, evidence.Match{
			Name:      entry.Name,
			Statement: entry.Statement,
			Key:       result.Key,
			Host:      result.Host,
			Assumed:   o.Assumed[entry.Name],
		})
		subjects = append(subjects, evidence.Subject{Name: evidence.JobFile(entry.Name), Digest: entry.Statement})
		for _, subject := range o.Jobs[entry.Name].Subjects {
			subject.Name = entry.Name + "/" + subject.Name
			if subject.Kind != evidence.KindReport {
				subjects = append(subjects, subject)
			}
		}
	}
	payload, err := match.Payload(subjects)
	if err != nil {
		return "", err
	}
	envelope, err := attest.Seal(o.key, payload)
	if err != nil {
		return "", err
	}
	path = filepath.Join(o.dir, evidence.ReproductionFile(o.key.Public().ID(), digest.FromBytes(payload)))
	return path, fault.Writing(path, attest.WriteFile(path, envelope))
}

func (a *app) printReproduced(document reproducedJSON) {
	const shown = 20
	out := report.NewScreen(a.stdout)
	first := ""
	for _, j := range document.Jobs {
		switch {
		case !j.Rebuilt:
			out.Item(out.WarningMark(), "%s is not rebuilt: %s", j.Name, j.Reason)
		case j.Matches && len(j.Assumed) > 0:
			out.Item(out.WarningMark(), "%s is the same given the recorded outputs of %s, which no policy counts",
				j.Name, strings.Join(j.Assumed, ", "))
		case j.Matches:
			out.Check(true, "%s is the same, bit for bit", j.Name)
		case j.Reason != "":
			out.Check(false, "%s differs, and %s", j.Name, j.Reason)
		default:
			out.Check(false, "%s differs", j.Name)
		}
		for i, d := range j.Differences {
			first = cmp.Or(first, j.Name)
			if i == shown {
				out.Item("   ", "and %d more; --json lists all", len(j.Differences)-shown)
				break
			}
			out.Item("   ", "%s", strings.TrimSpace(d.Path+" "+d.How))
		}
	}
	switch {
	case first != "":
		out.Item("Not reproduced:", "the first job that differs is %s", first)
	case !document.Reproduced:
		out.Item("Not reproduced:", "`reuse: true` declares that a job or step has no side effects")
	case document.Statement != "":
		out.Item("Reproduced:", "run %s; the signed match is %s", document.Run, document.Statement)
	default:
		out.Item("Reproduced:", "run %s", document.Run)
	}
}
