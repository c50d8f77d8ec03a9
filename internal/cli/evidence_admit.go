package cli

import (
	"context"
	"errors"

	"github.com/opencontainers/go-digest"
	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/cli/report/provenance"
	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/internal/evidence/admit"
	"github.com/ingot-ci/ingot/internal/evidence/verify"
)

func (a *app) admitCommand() *cli.Command {
	return &cli.Command{
		Name:      "admit",
		Usage:     "Decide by a policy whether a file or an image is acceptable",
		ArgsUsage: "FILE|IMAGE",
		Description: "It needs no daemon, and denies unless the evidence is genuine and every rule holds.\n\n" +
			"Example: ingot admit out/build/dist/shop --evidence evidence --policy /etc/ingot/release.yml",
		Flags: []cli.Flag{
			evidenceFlag(),
			&cli.StringFlag{Name: "policy", Usage: "apply the keys and rules in `FILE`"},
			&cli.StringFlag{
				Name:  "sign-key",
				Usage: "sign the decision with the key in `FILE`, which must be no runner's",
			},
			&cli.StringFlag{
				Name:  "summary",
				Usage: "write the signed decision to `FILE`, as a SLSA verification summary",
			},
			&cli.BoolFlag{Name: "json", Usage: "print the decision as JSON"},
		},
		Action: a.admit,
	}
}

type admitJSON struct {
	Version  int             `json:"version"`
	Admitted bool            `json:"admitted"`
	Digest   digest.Digest   `json:"digest"`
	Policy   digest.Digest   `json:"policy"`
	Run      string          `json:"run,omitempty"`
	Rules    []admit.Verdict `json:"rules"`
}

func (a *app) admit(ctx context.Context, cmd *cli.Command) error {
	// Open the authority first, because that removes any earlier decision. An old decision must not remain in place if
	// this command fails.
	authority, authorityErr := openAuthority(cmd)
	if err := wantArgs(cmd, 1, 1); err != nil {
		return err
	}
	if authorityErr != nil {
		return authorityErr
	}
	subject, err := verify.ReadSubject(ctx, cmd.Args().First())
	if err != nil {
		return err
	}
	decision, err := authority.Decide(ctx, subject, evidenceSources(cmd))
	if err != nil {
		return err
	}

	document := admitJSON{
		Version:  jsonVersion,
		Admitted: decision.Admitted,
		Digest:   subject.Digest,
		Policy:   authority.Policy.Digest,
		Rules:    decision.Verdicts,
	}
	if verified := decision.Basis.Verified; verified != nil {
		a.noteIgnored(verified)
		document.Run = verified.Run.ID
	}
	if err := authority.WriteSummary(subject, decision); err != nil {
		return err
	}

	if cmd.Bool("json") {
		return exitUnless(decision.Admitted, report.PrintJSON(a.stdout, document))
	}
	provenance.PrintDecision(screen.New(a.stdout), subject.Name, decision.Decision)
	return exitUnless(decision.Admitted, nil)
}

func openAuthority(cmd *cli.Command) (*verify.Authority, error) {
	files := verify.AuthorityFiles{
		Policy:  cmd.String("policy"),
		SignKey: cmd.String("sign-key"),
		Summary: cmd.String("summary"),
	}
	if files.Policy == "" {
		return nil, usageError(cmd, errors.New("nothing is admitted without --policy"))
	}
	if (files.SignKey == "") != (files.Summary == "") {
		return nil, usageError(cmd, errors.New("--sign-key and --summary go together"))
	}
	return verify.OpenAuthority(files)
}
