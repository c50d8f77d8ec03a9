package cli

import (
	"context"

	"github.com/opencontainers/go-digest"
	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/cli/report/provenance"
	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/evidence/verify"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/local"
)

func keyFlag() cli.Flag {
	return &cli.StringSliceFlag{
		Name:  "key",
		Usage: "believe what the key in `FILE` has signed; the default is the setting trust-keys",
	}
}

func evidenceFlag() cli.Flag {
	return &cli.StringFlag{
		Name:  "evidence",
		Usage: "read the bundle in `DIR`, and not this home's evidence or an image's referrers",
	}
}

func (a *app) verifyCommand() *cli.Command {
	return &cli.Command{
		Name:      "verify",
		Usage:     "Check that a file or an image is genuine, and show where it came from",
		ArgsUsage: "FILE|IMAGE",
		Description: "It needs no daemon. With --log, it checks this home's log of runs instead, " +
			"or the one in FILE;\n" +
			"--evidence then names a bundle whose run the log must have.\n\n" +
			"Example: ingot verify out/build/dist/shop --evidence evidence --key ci.pub",
		Flags: []cli.Flag{
			evidenceFlag(),
			keyFlag(),
			&cli.BoolFlag{Name: "log", Usage: "find an entry of a runner's log that was removed, reordered or changed"},
			&cli.BoolFlag{Name: "json", Usage: "print the result as JSON"},
		},
		Action: a.verify,
	}
}

// trustedKeys returns the keys of --key, or else those of the settings. There is at least one.
func trustedKeys(cmd *cli.Command) ([]keys.Public, error) {
	files := cmd.StringSlice("key")
	if !cmd.IsSet("key") {
		state, err := local.OpenUnleased()
		if err != nil {
			return nil, err
		}
		files = state.Config.TrustKeys
	}

	trusted, err := keys.ReadAll(files)
	if err != nil {
		return nil, err
	}
	if len(trusted) == 0 {
		return nil, verify.ErrNoKey
	}
	return trusted, nil
}

// evidenceSources returns where `verify` and `admit` look for evidence.
func evidenceSources(cmd *cli.Command) verify.Sources {
	return verify.Sources{
		Bundle: cmd.String("evidence"),
		OpenStore: func() (attest.Store, error) {
			state, err := local.OpenUnleased()
			if err != nil {
				return attest.Store{}, err
			}
			return state.EvidenceStore(), nil
		},
	}
}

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
	if cmd.Bool("log") {
		return a.verifyLog(cmd)
	}
	if err := wantArgs(cmd, 1, 1); err != nil {
		return err
	}
	trusted, err := trustedKeys(cmd)
	if err != nil {
		return err
	}
	subject, err := verify.ReadSubject(ctx, cmd.Args().First())
	if err != nil {
		return err
	}
	finding, err := subject.Verify(ctx, evidenceSources(cmd), evidence.Trust{Runners: trusted})
	if err != nil {
		return err
	}

	if finding.Refusal != nil {
		a.screen.Check(false, "%s is refused: %v", subject.Name, finding.Refusal)
		if !cmd.Bool("json") {
			return exitFailed
		}
		document := verifyJSON{Version: jsonVersion, Digest: subject.Digest, Reason: finding.Refusal.Error()}
		return exitUnless(false, report.PrintJSON(a.stdout, document))
	}

	a.noteIgnored(finding.Verified)
	if !cmd.Bool("json") {
		provenance.PrintOrigin(screen.New(a.stdout), subject.Name, finding.Verified, finding.Origin)
		return nil
	}
	return report.PrintJSON(a.stdout, verifyJSON{
		Version: jsonVersion,
		Genuine: true,
		Digest:  subject.Digest,
		Subject: &finding.Subject,
		Run:     &finding.Run,
		Chain:   finding.Chain(finding.Job),
		Jobs:    finding.Jobs,
	})
}

// noteIgnored reports the statements in a bundle that were ignored.
func (a *app) noteIgnored(verified *evidence.Verified) {
	for _, reason := range verified.Ignored {
		a.screen.Notice("not counted: " + reason)
	}
}

type verifyLogJSON struct {
	Version int                 `json:"version"`
	Intact  bool                `json:"intact"`
	Reason  string              `json:"reason,omitempty"`
	Entries []evidence.LogEntry `json:"entries,omitempty"`
}

func (a *app) verifyLog(cmd *cli.Command) error {
	if err := wantArgs(cmd, 0, 1); err != nil {
		return err
	}
	trusted, err := trustedKeys(cmd)
	if err != nil {
		return err
	}
	finding, err := verify.Log(cmd.Args().First(), evidenceSources(cmd), trusted)
	if err != nil {
		return err
	}

	document := verifyLogJSON{Version: jsonVersion, Intact: finding.Refusal == nil, Entries: finding.Entries}
	if !document.Intact {
		a.screen.Check(false, "the log %s is refused: %v", finding.Path, finding.Refusal)
		document.Reason = finding.Refusal.Error()
	}
	if cmd.Bool("json") {
		return exitUnless(document.Intact, report.PrintJSON(a.stdout, document))
	}
	if !document.Intact {
		return exitFailed
	}

	first := finding.Entries[0]
	last := finding.Entries[len(finding.Entries)-1]
	const format = "the log %s is intact from entry %d to entry %d, which is run %s"
	screen.New(a.stdout).Check(true, format, finding.Path, first.Index, last.Index, last.Run)
	return nil
}
