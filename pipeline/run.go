package pipeline

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Run is the context of one run, which expressions read. Its functions are
// called only if an expression needs them, and may be called again. Without them,
// the run is of no commit, nothing is dirty, and every file counts as changed.
type Run struct {
	ID      string
	Trusted bool
	// Deploys lets a job with an environment run without being named.
	Deploys bool
	// Jobs holds the names that were asked for. None means all jobs.
	Jobs []string
	Vars map[string]string
	// EnvironmentVars holds for each environment the vars that go before those in its jobs.
	EnvironmentVars map[string]map[string]string
	Event           Event
	Git             func() (Git, error)
	Dirty           func() (bool, error)
	// Changed reports whether a file that the clean globs select differs from the event's base.
	Changed func(globs []string) (bool, error)
	// Unconditional ignores every `if`, `manual` and `environment`, to find all that a pipeline may use.
	Unconditional bool
}

// Git is what a run is of. A part that does not apply is empty.
type Git struct {
	SHA, Branch, Tag string
}

// Event is what started a run.
type Event struct {
	Name, Schedule string
	Number         int
	Fork           bool
	Base, BaseSHA  string
}

// Ending is what a job's dependants can read of it.
type Ending struct {
	Status  string
	Outputs map[string]string
}

// Bind returns the jobs of a run, and all that they need, in the plan's order.
// Their values are filled in, except those that wait for a need. The error is
// for a name that is no job.
func (p *Plan) Bind(run *Run) ([]*Job, Problems, error) {
	named, wanted, err := p.find(run.Jobs)
	if err != nil {
		return nil, nil, err
	}
	p.program.mu.Lock()
	defer p.program.mu.Unlock()
	d := p.decoderFor(run)
	for _, parameter := range d.shapedBy {
		d.missingParameter(parameter)
	}
	var jobs []*Job
	skipped := map[string]bool{}
	for _, job := range p.Jobs {
		if !wanted[job.Name] {
			continue
		}
		skip := ""
		if !run.Unconditional {
			skip = run.skipReason(job, named[job.Name], skipped)
		}
		bound := *job
		if skip == "" && (job.instance.awaits > readsPipeline || run.Event.Name == "schedule") {
			d.frame = frame{run: run, knows: readsRun, vars: run.EnvironmentVars[job.Environment]}
			// The environment may be known only now.
			bound = *d.job(job.instance)
			if bound.Environment != job.Environment && len(run.EnvironmentVars[bound.Environment]) > 0 {
				environment := bound.Environment
				d.frame = frame{run: run, knows: readsRun, vars: run.EnvironmentVars[environment]}
				bound = *d.job(job.instance)
				if bound.Environment != environment {
					d.fail(job.Pos, fmt.Sprintf("the vars of the environment %s change which environment this job has",
						environment), "")
				}
			}
			bound.Needs = job.Needs
			if !run.Unconditional {
				skip = run.skipReason(&bound, named[job.Name], skipped)
			}
		}
		bound.Skip = skip
		bound.run = run
		skipped[job.Name] = skip != ""
		jobs = append(jobs, &bound)
	}
	return jobs, d.problems.Sorted(), nil
}

func (p *Plan) decoderFor(run *Run) *decoder {
	p.program.cel.changed = func(globs []string) (bool, error) {
		globs = slices.Clone(globs)
		for i, glob := range globs {
			var problem *Problem
			globs[i], problem = cleanGlob(glob, "changed()")
			if problem != nil {
				return false, errors.New(problem.Message)
			}
		}
		if run.Changed == nil {
			return true, nil
		}
		return run.Changed(globs)
	}
	// What changed() gave belongs to one run.
	if p.program.cel.owner != run {
		p.program.cel.owner = run
		clear(p.program.cel.compiled)
	}
	return newDecoder(p.program)
}

// find returns the instances that are named, and those together with their needs.
func (p *Plan) find(names []string) (named, wanted map[string]bool, err error) {
	named = map[string]bool{}
	wanted = map[string]bool{}
	for _, name := range names {
		instances := p.program.instancesOf(name)
		if len(instances) == 0 {
			return nil, nil, fmt.Errorf("there is no job %q%s", name,
				strings.TrimSuffix("; "+p.program.suggestJob(name), "; "))
		}
		for _, inst := range instances {
			named[inst.name] = true
		}
	}
	for _, job := range slices.Backward(p.Jobs) {
		wanted[job.Name] = wanted[job.Name] || named[job.Name] || len(names) == 0
		if wanted[job.Name] {
			for _, need := range job.Needs {
				wanted[need.Job] = true
			}
		}
	}
	return named, wanted, nil
}

// skipReason says why a job is sure not to run, or is empty.
func (r *Run) skipReason(job *Job, named bool, skipped map[string]bool) string {
	switch {
	case job.Skip != "":
		return job.Skip
	case job.Manual && !named:
		return "it is manual, and runs only when named"
	case job.Environment != "" && !named && !r.Deploys:
		return "it has an environment, and runs only when named"
	}
	for _, need := range job.Needs {
		if job.When == WhenPassed && skipped[need.Job] && !need.Optional {
			return "it needs " + need.Job + ", which was skipped"
		}
	}
	return ""
}

// Resolve fills in what a job from Bind left for its needs, which have ended.
// It is safe for concurrent use.
func (p *Plan) Resolve(job *Job, ended func(need string) Ending) (*Job, Problems) {
	if !job.Deferred {
		return job, nil
	}
	p.program.mu.Lock()
	defer p.program.mu.Unlock()
	d := p.decoderFor(job.run)
	d.frame = frame{run: job.run, ended: ended, knows: readsNeeds, vars: job.run.EnvironmentVars[job.Environment]}
	resolved := d.job(job.instance)
	resolved.run = job.run
	return resolved, slices.DeleteFunc(d.problems.Sorted(), func(p Problem) bool { return p.Warning })
}
