package evidence

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/job"
)

// Trust holds the keys whose signatures count.
type Trust struct {
	// Runners may sign any statement.
	Runners []keys.Public
	// Reproducers may sign nothing but a Reproduction.
	Reproducers []keys.Public
}

// Seal records that a statement's signature has been verified, and whose it is.
type Seal struct {
	Statement digest.Digest `json:"statement"`
	// Signer is the name of the key.
	Signer string `json:"signer"`
}

// Job is an Execution that has been verified.
type Job struct {
	Execution
	Seal
	// Reused is true for an execution in another run.
	Reused bool `json:"reused"`
	// ReproducedBy names the keys that have signed a matching rebuild of the job, and none of the run's own evidence.
	ReproducedBy []string `json:"reproduced_by,omitempty"`
}

// SealedRun is a Run that has been verified.
type SealedRun struct {
	Run
	Seal
}

// Verified is a bundle in which every signature and every link holds.
type Verified struct {
	Run SealedRun
	// Jobs holds the run's jobs that have a statement.
	Jobs map[string]*Job
	// Signers holds the IDs of the keys that have signed any of the statements.
	Signers map[string]bool
	// Inputs holds the envelopes that the verification relied on.
	Inputs Bundle
	// Ignored has a reason for each Reproduction in the bundle that does not count.
	Ignored []string

	bundle     Bundle
	trust      Trust
	statements map[digest.Digest]*Job
}

// Verify checks every signature and every link in a bundle. It checks all jobs, because a policy may read any of
// them, and a job whose statement was dropped must not go unnoticed.
func Verify(b Bundle, trust Trust) (*Verified, error) {
	v := &Verified{
		Jobs:       map[string]*Job{},
		Signers:    map[string]bool{},
		Inputs:     Bundle{},
		bundle:     b,
		trust:      trust,
		statements: map[digest.Digest]*Job{},
	}
	if b[RunFile] == nil {
		return nil, fmt.Errorf("the evidence has no run statement, %s", RunFile)
	}
	run, seal, _, err := open(v, RunFile, ParseRun)
	if err != nil {
		return nil, err
	}
	v.Run = SealedRun{*run, seal}
	for _, entry := range run.Jobs {
		if err := v.checkEntry(entry); err != nil {
			return nil, err
		}
	}
	for _, entry := range run.Jobs {
		j, hasStatement := v.Jobs[entry.Name]
		if !hasStatement {
			continue
		}
		if err := v.checkLinks(j); err != nil {
			return nil, err
		}
	}
	return v, v.addReproductions()
}

// open verifies that a runner has signed one of the bundle's files, and parses the statement in it.
func open[T any](v *Verified, name string, parse func([]byte) (*T, error)) (*T, Seal, keys.Public, error) {
	payload, signer, err := openSigned(v.bundle[name], v.trust.Runners)
	if err != nil {
		return nil, Seal{}, signer, fmt.Errorf("%s %w", name, err)
	}
	content, err := parse(payload)
	if err != nil {
		return nil, Seal{}, signer, fmt.Errorf("%s %w", name, err)
	}
	v.Signers[signer.ID()] = true
	v.Inputs[name] = v.bundle[name]
	return content, Seal{Statement: digest.FromBytes(payload), Signer: signer.Name}, signer, nil
}

// openJob verifies the statement of an execution, and checks that this run may build on it.
func (v *Verified) openJob(name string) (*Job, error) {
	execution, seal, signer, err := open(v, name, ParseExecution)
	switch {
	case err != nil:
		return nil, err
	// One trusted runner could otherwise pose as another.
	case execution.Runner.Key != signer.ID():
		return nil, fmt.Errorf("%s names the runner %.12s, but is signed by the key %s", name, execution.Runner.Key,
			signer.Name)
	case execution.Project != v.Run.Project:
		return nil, fmt.Errorf("%s is of the project %q, and the run of %q", name, execution.Project, v.Run.Project)
	case v.Run.Scope == "trusted" && execution.Scope != v.Run.Scope:
		return nil, fmt.Errorf("%s is of the scope %q, from which a trusted run takes nothing", name, execution.Scope)
	}
	return &Job{Execution: *execution, Seal: seal, Reused: execution.Run != v.Run.ID}, nil
}

// checkEntry verifies the statement that the run names for one of its jobs.
func (v *Verified) checkEntry(entry Entry) error {
	name := JobFile(entry.Name)
	switch {
	case entry.Statement == "" && entry.Status == job.Passed:
		return fmt.Errorf("the run says that job %s passed, but names no statement for it", entry.Name)
	case entry.Statement == "":
		return nil
	case v.bundle[name] == nil:
		return fmt.Errorf("the statement of job %s is missing: there is no %s", entry.Name, name)
	}
	j, err := v.openJob(name)
	isOwn := !entry.Reused
	switch {
	case err != nil:
		return err
	// Comparing the statement's digest would catch every swap. The cases before that one give a better message.
	case j.Name != entry.Name:
		return fmt.Errorf("%s is the statement of another job, %s", name, j.Name)
	case isOwn && j.Source.Commit != v.Run.Source.Commit:
		return fmt.Errorf("%s is of another commit, %.12s, and the run of %.12s", name, j.Source.Commit,
			v.Run.Source.Commit)
	case isOwn && j.Reused:
		return fmt.Errorf("%s is of another run, %s, though run %s says that it executed the job", name, j.Run,
			v.Run.ID)
	case j.Key != entry.Key:
		return fmt.Errorf("%s is of other inputs: its key is not the one that the run has for job %s", name, entry.Name)
	case j.Statement != entry.Statement:
		return fmt.Errorf("%s, of run %s, is not the statement that the run binds", name, j.Run)
	case entry.Status == job.Passed && j.Status != job.Passed:
		return fmt.Errorf("the run says that job %s passed, but its statement says %q", entry.Name, j.Status)
	}
	v.Jobs[entry.Name] = j
	v.statements[j.Statement] = j
	return nil
}

// checkLinks verifies the executions that a job builds on, and theirs in turn. Links are digests, so they cannot
// form a cycle.
func (v *Verified) checkLinks(j *Job) error {
	for _, link := range j.Needs {
		need, err := v.follow(j, link)
		switch {
		case err != nil:
			return err
		// A job may read the outputs of a job that failed, but may take neither its artifacts nor its image.
		case need.Status != job.Passed && (link.Artifacts != "" || link.Image != ""):
			return fmt.Errorf("job %s builds on job %s, which did not pass", j.Name, link.Job)
		case link.Artifacts != "" && link.Artifacts != need.Artifacts, link.Image != "" && link.Image != need.Image:
			return fmt.Errorf("what job %s took from job %s is not what that job made", j.Name, link.Job)
		}
	}
	return nil
}

// follow returns the execution that a link names, and verifies it if that has not been done yet.
func (v *Verified) follow(from *Job, link Link) (*Job, error) {
	if need := v.statements[link.Statement]; need != nil {
		return need, nil
	}
	name := EarlierFile(link.Statement)
	if v.bundle[name] == nil {
		return nil, fmt.Errorf(
			"a link of the chain is missing: job %s builds on an execution of job %s whose statement is not there",
			from.Name, link.Job)
	}
	need, err := v.openJob(name)
	if err != nil {
		return nil, err
	}
	if need.Statement != link.Statement {
		return nil, fmt.Errorf("%s is not the statement of job %s that job %s binds", name, link.Job, from.Name)
	}
	v.statements[need.Statement] = need
	return need, v.checkLinks(need)
}

// addReproductions fills in each job's ReproducedBy. A rebuild counts only if another party has made it.
func (v *Verified) addReproductions() error {
	// Keys that share a name, as during a rotation, belong to one party. So both IDs and names are compared.
	producerKeys := maps.Clone(v.Signers)
	producerNames := map[string]bool{v.Run.Signer: true}
	for _, j := range v.statements {
		producerNames[j.Signer] = true
	}

	for _, name := range slices.Sorted(maps.Keys(v.bundle)) {
		if !isReproduction(name) {
			continue
		}
		reproduction, signer, err := v.openReproduction(name)
		switch {
		case errors.Is(err, errUntrusted):
			v.Ignored = append(v.Ignored, fmt.Sprintf("%s %v", name, err))
		case err != nil:
			return fmt.Errorf("%s %w", name, err)
		case producerKeys[signer.ID()] || producerNames[signer.Name]:
			v.Ignored = append(v.Ignored,
				fmt.Sprintf("%s is signed by the key %s, which also signed the original", name, signer.Name))
		case reproduction.Commit != v.Run.Source.Commit:
			v.Ignored = append(v.Ignored,
				fmt.Sprintf("%s is a rebuild of another commit, %.12s", name, reproduction.Commit))
		default:
			v.Signers[signer.ID()] = true
			v.Inputs[name] = v.bundle[name]
			v.credit(reproduction, signer.Name)
		}
	}
	return nil
}

func (v *Verified) openReproduction(name string) (Reproduction, keys.Public, error) {
	payload, signer, err := openSigned(v.bundle[name], slices.Concat(v.trust.Runners, v.trust.Reproducers))
	if err != nil {
		return Reproduction{}, signer, err
	}
	statement, err := parseStatement[Reproduction](payload, reproductionType)
	return statement.Predicate, signer, err
}

// credit adds a signer to the ReproducedBy of each job that it has rebuilt together with all that the job builds on.
func (v *Verified) credit(reproduction Reproduction, signer string) {
	for _, match := range reproduction.Jobs {
		j := v.statements[match.Statement]
		if j != nil && len(match.Assumed) == 0 && !slices.Contains(j.ReproducedBy, signer) {
			j.ReproducedBy = append(j.ReproducedBy, signer)
		}
	}
}

// Follow returns the job at the end of a link.
func (v *Verified) Follow(link Link) *Job { return v.statements[link.Statement] }

// Chain returns a job, and then each execution that it builds on, once.
func (v *Verified) Chain(j *Job) []*Job {
	chain := []*Job{j}
	seen := map[*Job]bool{j: true}
	for i := 0; i < len(chain); i++ {
		for _, link := range chain[i].Needs {
			if need := v.Follow(link); !seen[need] {
				chain = append(chain, need)
				seen[need] = true
			}
		}
	}
	return chain
}

// Origin is where a file or an image came from.
type Origin struct {
	Subject Subject
	Job     *Job
}

// Find returns the job that made a file or an image, given its digest and its base name.
//
// Several jobs may have a subject with that digest. Find prefers a job that passed, then a subject of that name, and
// then the earliest job, as a later job may only have handed the file on.
func (v *Verified) Find(d digest.Digest, name string) (Origin, error) {
	var found Origin
	notFound := fmt.Errorf("no job of run %s made it: its digest is %s", v.Run.ID, d)
	for _, entry := range v.Run.Jobs {
		j, hasStatement := v.Jobs[entry.Name]
		if !hasStatement {
			continue
		}
		for _, subject := range j.Subjects {
			hasName := path.Base(subject.Name) == name
			if subject.Digest != d {
				if hasName {
					notFound = fmt.Errorf("it differs from %s of job %s: its digest is %s, and not %s",
						subject.Name, j.Name, d, subject.Digest)
				}
				continue
			}
			if j.Status == job.Passed && hasName {
				return Origin{Subject: subject, Job: j}, nil
			}
			if found.Job == nil || found.Job.Status != job.Passed {
				found = Origin{Subject: subject, Job: j}
			}
		}
	}

	if found.Job == nil {
		return Origin{}, notFound
	}
	if found.Job.Status != job.Passed {
		return Origin{}, fmt.Errorf("it is %s of job %s, which did not pass: its status is %s",
			found.Subject.Name, found.Job.Name, found.Job.Status)
	}
	return found, nil
}
