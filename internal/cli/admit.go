package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"
	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/admit"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/internal/source/gitrepo"
	"github.com/ingot-ci/ingot/internal/system/version"
)

func (a *app) admitCommand() *cli.Command {
	return &cli.Command{
		Name: "admit", Usage: "Decide by a policy whether a file or an image is acceptable", ArgsUsage: "FILE|IMAGE",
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

// readAuthority returns the policy, and the key that signs decisions or nil.
func readAuthority(cmd *cli.Command) (*admit.Policy, *signing.Key, error) {
	if cmd.String("policy") == "" {
		return nil, nil, usageError(cmd, errors.New("nothing is admitted without --policy"))
	} else if (cmd.String("sign-key") == "") != (cmd.String("summary") == "") {
		return nil, nil, usageError(cmd, errors.New("--sign-key and --summary go together"))
	}
	if err := clearSummary(cmd.String("summary")); err != nil {
		return nil, nil, err
	}
	policy, err := admit.Read(cmd.String("policy"))
	if err != nil {
		return nil, nil, fault.Mistake(err, "")
	} else if cmd.String("sign-key") == "" {
		return policy, nil, nil
	}
	key, err := signing.Read(cmd.String("sign-key"))
	if err != nil {
		return nil, nil, err
	}
	// Evidence counts only if one of these has signed it.
	producers := slices.Concat(policy.Trust.Runners, policy.Trust.Reproducers)
	if i := slices.IndexFunc(producers, func(other keys.Public) bool { return other.ID() == key.Public().ID() }); i >= 0 {
		return nil, nil, sameKey(producers[i].Name)
	}
	return policy, key, nil
}

// clearSummary keeps an earlier decision from standing after an error, and any other file from being replaced.
func clearSummary(path string) error {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return nil
	}
	if data, _ := os.ReadFile(path); !admit.IsSummary(data) {
		return fault.Mistake(fmt.Errorf("%s exists, and is no earlier decision", path),
			"give --summary a file of its own")
	}
	return os.Remove(path)
}

func sameKey(name string) error {
	return fault.Mistake(fmt.Errorf("the key %s produces evidence, and so cannot also admit it", name),
		"make another with `ingot key generate`, and keep it from all runners")
}

func (a *app) admit(ctx context.Context, cmd *cli.Command) error {
	policy, key, err := readAuthority(cmd)
	if err := cmp.Or(wantArgs(cmd, 1, 1), err); err != nil {
		return err
	}
	s, err := readSubject(ctx, cmd.Args().First())
	if err != nil {
		return err
	}
	var decision admit.Decision
	var basis finding
	for f, err := range s.findings(ctx, cmd, policy.Trust) {
		if err != nil {
			return err
		}
		var d admit.Decision
		if f.refusal != nil {
			d = policy.Deny(f.refusal, time.Now())
		} else if d = policy.Decide(f.Verified, f.Origin, time.Now()); isControlled(ctx, policy.File, f.Run.Source) {
			return fault.Mistake(fmt.Errorf("%s is tracked by the repository that it is to judge",
				cmd.String("policy")), "keep the policy where the pipeline's authors cannot change it")
		}
		// A denial is explained by the newest run that is genuine.
		if d.Admitted || decision.Verdicts == nil || basis.refusal != nil && f.refusal == nil {
			decision = d
			basis = f
		}
		if d.Admitted {
			break
		}
	}
	question := admit.Question{
		Subject: evidence.Describe(filepath.Base(s.name), s.digest),
		URI:     s.uri,
		Ingot:   version.Release(),
	}
	document := admitJSON{
		Version:  1,
		Admitted: decision.Admitted,
		Digest:   s.digest,
		Policy:   policy.Digest,
		Rules:    decision.Verdicts,
	}
	if basis.Verified != nil {
		a.noteIgnored(basis.Verified)
		question.Inputs = basis.Inputs
		document.Run = basis.Run.ID
	}
	if key != nil {
		question.Verifier = key.Public().ID()
		if err := writeSummary(cmd.String("summary"), key, policy, decision, question); err != nil {
			return err
		}
	}
	if cmd.Bool("json") {
		err = report.PrintJSON(a.stdout, document)
	} else {
		report.NewScreen(a.stdout).Decision(s.name, decision)
	}
	if !decision.Admitted {
		return cmp.Or(err, error(exitFailed))
	}
	return err
}

type admitJSON struct {
	Version  int             `json:"version"`
	Admitted bool            `json:"admitted"`
	Digest   digest.Digest   `json:"digest"`
	Policy   digest.Digest   `json:"policy"`
	Run      string          `json:"run,omitempty"`
	Rules    []admit.Verdict `json:"rules"`
}

func writeSummary(
	path string,
	key *signing.Key,
	policy *admit.Policy,
	decision admit.Decision,
	question admit.Question,
) error {
	data, err := policy.Summary(decision, question)
	if err == nil {
		data, err = attest.Seal(key, data)
	}
	if err != nil {
		return err
	}
	return asMistake(replaceFile(path, data, 0o666), "give --summary a file that you can write")
}

// isControlled reports whether a file is tracked in a checkout of the source.
func isControlled(ctx context.Context, file string, source evidence.Source) bool {
	file = resolve(file)
	repo := gitrepo.Open(ctx, filepath.Dir(file))
	if repo == nil || source.Commit == "" || !repo.Tracks(ctx, filepath.Base(file)) {
		return false
	}
	_, lacking := repo.State(ctx, source.Commit)
	return lacking == nil || source.Repository != "" && repo.Origin(ctx) == source.Repository
}
