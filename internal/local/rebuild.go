package local

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/evidence/reproduce"
	"github.com/ingot-ci/ingot/internal/evidence/verify"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/internal/project"
	"github.com/ingot-ci/ingot/job"
)

// RebuildOptions names the run to build again, and the keys to trust for its evidence. With neither Bundle nor RunID,
// the run is the last signed one of the project.
type RebuildOptions struct {
	// Bundle, unless it is nil, is the folder of the run's evidence.
	Bundle *string
	// RunID, unless it is nil, is part of the id of one of the home's runs.
	RunID *string
	// Keys holds files of public keys. Without any, the keys of the settings are trusted, and for one of the home's
	// runs also the keys that have signed in this home.
	Keys []string
}

// RefusedError is the error for evidence that is not genuine.
type RefusedError struct{ Reason error }

func (e *RefusedError) Error() string { return "the evidence is refused: " + e.Reason.Error() }

// Rebuild builds the artifacts and images of a signed run again, and compares them with its evidence. If it is
// Possible, the caller prepares and executes its Run before calling Compare.
type Rebuild struct {
	// Possible is false if no job can be rebuilt, or if a job that was asked for by name cannot.
	Possible bool

	run *Run
	// bundle is the folder of the original's evidence.
	bundle string
	// key signs a match. It may be nil.
	key *signing.Key
}

// NewRebuild turns a run that has not been prepared yet into a rebuild of an earlier run. It verifies the evidence
// first, because the evidence decides which code runs, and with which values.
func NewRebuild(run *Run, options RebuildOptions) (*Rebuild, error) {
	b := &Rebuild{run: run}
	trusted, err := b.trustedKeys(options)
	if err != nil {
		return nil, err
	}
	if file := run.signKeyFile(); file != "" {
		b.key, err = signing.Read(file)
		if err != nil {
			return nil, err
		}
	}
	b.bundle, err = b.findBundle(options)
	if err != nil {
		return nil, err
	}
	verified, err := verify.Folder(b.bundle, evidence.Trust{Runners: trusted})
	if err != nil {
		return nil, &RefusedError{Reason: err}
	}

	recorded := &verified.Run
	if recorded.Source.Commit == "" {
		return nil, fault.Mistake(fmt.Errorf("run %s was of files that are in no commit", recorded.ID),
			"commit them, and run again")
	}
	if recorded.Source.Dirty {
		run.display.Notice("the run had changes that its commit lacks, and the rebuild will not have them")
	}

	named := run.Options.Jobs
	choice, err := reproduce.Choose(verified, named)
	if err != nil {
		return nil, err
	}
	if len(choice.Rebuilt) == 0 && len(choice.Excluded) == 0 {
		return nil, fault.Mistake(fmt.Errorf("run %s has made no artifact or image to compare", recorded.ID), "")
	}
	b.Possible = len(choice.Rebuilt) > 0 && (len(named) == 0 || len(choice.Excluded) == 0)
	run.original = &original{Verified: verified, Choice: choice}
	run.Options.Jobs = recorded.Named
	return b, nil
}

func (b *Rebuild) trustedKeys(options RebuildOptions) ([]keys.Public, error) {
	state := b.run.State
	files := options.Keys
	if len(files) == 0 {
		files = state.Config.TrustKeys
	}
	trusted, err := keys.ReadAll(files)
	if err != nil {
		return nil, err
	}

	if options.Bundle == nil && len(options.Keys) == 0 {
		return append(trusted, state.EvidenceStore().Keys()...), nil
	}
	if len(trusted) == 0 {
		return nil, verify.ErrNoKey
	}
	return trusted, nil
}

// findBundle returns the folder of the original's evidence.
func (b *Rebuild) findBundle(options RebuildOptions) (string, error) {
	if options.Bundle != nil && options.RunID != nil {
		return "", fault.Usage(errors.New("--evidence and --run each name a run; give one"))
	}
	if options.Bundle != nil {
		return *options.Bundle, nil
	}

	store := b.run.State.EvidenceStore()
	if options.RunID != nil {
		ids := store.Runs(*options.RunID)
		if len(ids) != 1 {
			err := fmt.Errorf("this home has the evidence of %d runs whose id contains %q", len(ids), *options.RunID)
			return "", fault.Mistake(err, "`ingot runs` lists runs; only those with --sign-key have evidence")
		}
		return store.Bundle(ids[0]), nil
	}

	signed := store.Runs("")
	here, _ := project.Find(b.run.Options.Dir, b.run.Options.File)
	for record, err := range b.run.State.History(here).Records("") {
		if err == nil && slices.Contains(signed, record.ID) {
			return store.Bundle(record.ID), nil
		}
	}
	return "", fault.Mistake(errors.New("this folder has had no signed run"),
		"run with --sign-key, or name a bundle with --evidence")
}

// Comparison says whether a rebuild has matched its original. It is printed as JSON.
type Comparison struct {
	Reproduced bool `json:"reproduced"`
	// Run is the id of the original.
	Run  string          `json:"run"`
	Jobs []JobComparison `json:"jobs"`
	// Statement is the file of the signed match.
	Statement string `json:"statement,omitempty"`
}

// JobComparison is one job's part of a Comparison.
type JobComparison struct {
	Name    string `json:"name"`
	Rebuilt bool   `json:"rebuilt"`
	Matches bool   `json:"matches"`
	// Reason says why the job is not rebuilt, or why it may differ.
	Reason      string                 `json:"reason,omitempty"`
	Differences []reproduce.Difference `json:"differences,omitempty"`
	// Assumed holds the jobs whose recorded outputs have stood in for its needs.
	Assumed []string `json:"assumed,omitempty"`
}

// Compare compares what was rebuilt with the evidence. If all matches and the run has a key, it signs the match and
// adds the statement to the original's bundle.
func (b *Rebuild) Compare() (Comparison, error) {
	original := b.run.original
	comparison := Comparison{Reproduced: b.Possible, Run: original.Run.ID}
	for _, entry := range original.Run.Jobs {
		if reason := original.Excluded[entry.Name]; reason != "" {
			comparison.Jobs = append(comparison.Jobs, JobComparison{Name: entry.Name, Reason: reason})
			continue
		}
		if !b.Possible || !original.Rebuilt[entry.Name] {
			continue
		}
		compared, err := b.compareJob(entry.Name)
		if err != nil {
			return Comparison{}, err
		}
		comparison.Jobs = append(comparison.Jobs, compared)
		comparison.Reproduced = comparison.Reproduced && compared.Matches
	}
	if !comparison.Reproduced || b.key == nil {
		return comparison, nil
	}

	statement, err := b.signMatch()
	if err != nil {
		return Comparison{}, err
	}
	comparison.Statement = statement
	if original.Signers[b.key.Public().ID()] {
		b.run.display.Notice("this key has signed the original too, so no policy counts its match")
	}
	return comparison, nil
}

// outcome returns how the named job has ended in the rebuild.
func (b *Rebuild) outcome(name string) job.Outcome {
	for _, outcome := range b.run.outcomes {
		if outcome.Name == name {
			return outcome
		}
	}
	return job.Outcome{Status: job.Skipped, Why: []string{"the commit's pipeline has no such job"}}
}

func (b *Rebuild) compareJob(name string) (JobComparison, error) {
	recorded := b.run.original.Jobs[name]
	rebuilt := b.outcome(name)
	differences, err := reproduce.Compare(b.run.State.Blobs, recorded, rebuilt)
	if err != nil {
		return JobComparison{}, err
	}

	compared := JobComparison{
		Name:        name,
		Rebuilt:     true,
		Matches:     len(differences) == 0,
		Differences: differences,
		Assumed:     b.run.original.Assumed[name],
	}
	if !compared.Matches && rebuilt.Result.Key != "" && rebuilt.Result.Key != recorded.Key {
		compared.Reason = "what it was given differs too, or else the release that built it had other keys"
	}
	return compared, nil
}

// signMatch writes the statement that the rebuild has matched, and returns its file.
func (b *Rebuild) signMatch() (string, error) {
	original := b.run.original
	match := evidence.Reproduction{
		Commit:   original.Run.Source.Commit,
		Started:  b.run.Began.UTC(),
		Finished: time.Now().UTC(),
		Runner:   b.run.describeRunner(b.key),
	}
	var subjects []evidence.Subject
	for _, entry := range original.Run.Jobs {
		if !original.Rebuilt[entry.Name] {
			continue
		}
		result := b.outcome(entry.Name).Result
		match.Jobs = append(match.Jobs, evidence.Match{
			Name:      entry.Name,
			Statement: entry.Statement,
			Key:       result.Key,
			Host:      result.Host,
			Assumed:   original.Assumed[entry.Name],
		})

		subjects = append(subjects, evidence.Subject{Name: evidence.JobFile(entry.Name), Digest: entry.Statement})
		for _, subject := range original.Jobs[entry.Name].Subjects {
			if subject.Kind != evidence.KindReport {
				subject.Name = entry.Name + "/" + subject.Name
				subjects = append(subjects, subject)
			}
		}
	}

	payload, err := match.Payload(subjects)
	if err != nil {
		return "", err
	}
	envelope, err := attest.Sign(b.key, payload)
	if err != nil {
		return "", err
	}
	path := filepath.Join(b.bundle, evidence.ReproductionFile(b.key.Public().ID(), digest.FromBytes(payload)))
	return path, fault.Writing(path, attest.WriteFile(path, envelope))
}
