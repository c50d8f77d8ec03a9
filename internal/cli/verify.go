package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/opencontainers/go-digest"
	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/keys"
)

func keyFlag() cli.Flag {
	return &cli.StringSliceFlag{
		Name:  "key",
		Usage: "believe what the key in `FILE` has signed; the default is the setting trust-keys",
	}
}

func (a *app) verifyCommand() *cli.Command {
	return &cli.Command{
		Name:      "verify",
		Usage:     "Check that a file or an image is genuine, and show where it came from",
		ArgsUsage: "FILE|IMAGE",
		Description: "It needs no daemon. With --log, it checks this home's log of runs instead, or the one in FILE;\n" +
			"--evidence then names a bundle whose run the log must have.\n\nExample: ingot verify out/build/dist/shop --evidence evidence --key ci.pub",
		Flags: []cli.Flag{
			evidenceFlag(), keyFlag(),
			&cli.BoolFlag{Name: "log", Usage: "find an entry of a runner's log that was removed, reordered or changed"},
			&cli.BoolFlag{Name: "json", Usage: "print the result as JSON"},
		},
		Action: a.verify,
	}
}

// readKeys returns none if neither the flag nor the setting names any.
func readKeys(cmd *cli.Command) ([]keys.Public, error) {
	if cmd.IsSet("key") {
		return readPublicKeys(cmd.StringSlice("key"))
	}
	s, err := openUnleased()
	if err != nil {
		return nil, err
	}
	return readPublicKeys(s.config.TrustKeys)
}

var errNoKey = errors.New("a signature proves nothing without --key, which names whom to believe")

type verifyJSON struct {
	Version int                 `json:"version"`
	Genuine bool                `json:"genuine"`
	Digest  digest.Digest       `json:"digest"`
	Reason  string              `json:"reason,omitempty"`
	Subject *evidence.Subject   `json:"subject,omitempty"`
	Run     *evidence.SealedRun `json:"run,omitempty"`
	Chain   []*evidence.Job     `json:"chain,omitempty"`
	// Jobs has all jobs of the run that have a statement.
	Jobs map[string]*evidence.Job `json:"jobs,omitempty"`
}

func (a *app) verify(ctx context.Context, cmd *cli.Command) error {
	trusted, err := readKeys(cmd)
	if err == nil && len(trusted) == 0 {
		err = usageError(cmd, errNoKey)
	}
	if cmd.Bool("log") {
		if err := cmp.Or(wantArgs(cmd, 0, 1), err); err != nil {
			return err
		}
		return a.verifyLog(cmd, trusted)
	}
	if err := cmp.Or(wantArgs(cmd, 1, 1), err); err != nil {
		return err
	}
	s, err := readSubject(ctx, cmd.Args().First())
	if err != nil {
		return err
	}
	var refusal error
	for f, err := range s.findings(ctx, cmd, evidence.Trust{Runners: trusted}) {
		refusal = cmp.Or(refusal, f.refusal)
		if err != nil {
			return err
		} else if f.refusal != nil {
			continue
		}
		a.noteIgnored(f.Verified)
		if cmd.Bool("json") {
			return report.PrintJSON(a.stdout, verifyJSON{
				Version: 1,
				Genuine: true,
				Digest:  s.digest,
				Subject: &f.Subject,
				Run:     &f.Run,
				Chain:   f.Chain(f.Job),
				Jobs:    f.Jobs,
			})
		}
		report.NewScreen(a.stdout).Origin(s.name, f.Verified, f.Origin)
		return nil
	}
	a.screen.Check(false, "%s is refused: %v", s.name, refusal)
	if cmd.Bool("json") {
		err = report.PrintJSON(a.stdout, verifyJSON{Version: 1, Digest: s.digest, Reason: refusal.Error()})
	}
	return cmp.Or(err, error(exitFailed))
}

func (a *app) noteIgnored(v *evidence.Verified) {
	for _, reason := range v.Ignored {
		a.screen.Notice("not counted: " + reason)
	}
}

func (a *app) verifyLog(cmd *cli.Command, trusted []keys.Public) error {
	path := cmd.Args().First()
	witnessPaths := []string{}
	if path == "" {
		s, err := openUnleased()
		if err != nil {
			return err
		}
		path = s.vault().Log()
		if len(s.vault().Runs("")) > 0 {
			witnessPaths = append(witnessPaths, s.vault().Head(),
				filepath.Join(s.vault().Bundle(s.vault().Runs("")[0]), evidence.RunFile))
		}
	}
	if dir := cmd.String("evidence"); dir != "" {
		witnessPaths = append(witnessPaths, filepath.Join(dir, evidence.RunFile))
	}
	// They are read first, as a run that ends meanwhile only adds to the log.
	var witnesses [][]byte
	var refusal error
	for _, path := range slices.Compact(witnessPaths) {
		data, err := os.ReadFile(path)
		witnesses = append(witnesses, data)
		refusal = cmp.Or(refusal, err)
	}
	var entries []evidence.LogEntry
	log, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) && len(witnesses) == 0 {
		return fault.Mistake(fmt.Errorf("there is no log at %s", path),
			"each run with --sign-key adds to its home's log")
	} else if refusal = cmp.Or(err, refusal); refusal == nil {
		defer log.Close()
		entries, refusal = evidence.VerifyLog(log, trusted, witnesses...)
	}

	document := struct {
		Version int                 `json:"version"`
		Intact  bool                `json:"intact"`
		Reason  string              `json:"reason,omitempty"`
		Entries []evidence.LogEntry `json:"entries,omitempty"`
	}{Version: 1, Intact: refusal == nil, Entries: entries}
	err = nil
	if refusal != nil {
		a.screen.Check(false, "the log %s is refused: %v", path, refusal)
		document.Reason = refusal.Error()
		err = exitFailed
	}
	if cmd.Bool("json") {
		return cmp.Or(report.PrintJSON(a.stdout, document), err)
	} else if refusal == nil {
		first := entries[0]
		last := entries[len(entries)-1]
		report.NewScreen(a.stdout).Check(true, "the log %s is intact from entry %d to entry %d, which is run %s", path,
			first.Index, last.Index, last.Run)
	}
	return err
}
