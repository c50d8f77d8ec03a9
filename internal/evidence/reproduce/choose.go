// Package reproduce decides which jobs of a run to build again, and compares what comes out with the evidence.
package reproduce

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/job"
)

// Choice divides a run's jobs.
type Choice struct {
	// Rebuilt holds the names of the jobs to execute.
	Rebuilt map[string]bool
	// Barred says why a job that made something cannot be among them.
	Barred map[string]string
	// Assumed holds for each job those in its chain whose recorded outputs stand in.
	Assumed map[string][]string
}

func makes(j *evidence.Job) bool {
	return j != nil && j.Status == job.Passed && (j.Artifacts != "" || j.Image != "")
}

// Choose takes the named jobs, or else all that made artifacts or an image, with
// all that they build on. One that may have side effects is never taken. If only
// its outputs were read, those on record stand in.
func Choose(v *evidence.Verified, names []string) (Choice, error) {
	c := Choice{Rebuilt: map[string]bool{}, Barred: map[string]string{}, Assumed: map[string][]string{}}
	isNamed := func(job, name string) bool { return job == name || strings.HasPrefix(job, name+"[") }
	for _, name := range names {
		if !slices.ContainsFunc(v.Run.Jobs,
			func(e evidence.Entry) bool { return isNamed(e.Name, name) && makes(v.Jobs[e.Name]) }) {
			return c, fault.Mistake(fmt.Errorf("in run %s, no job %q has made artifacts or an image", v.Run.ID, name),
				"")
		}
	}
	barred := map[string]string{}
	for _, entry := range v.Run.Jobs {
		j := v.Jobs[entry.Name]
		if j == nil {
			continue
		}
		for _, link := range j.Needs {
			if barred[link.Job] != "" && (link.Artifacts != "" || link.Image != "") {
				barred[entry.Name] = "it builds on " + link.Job + ", which cannot be rebuilt"
			}
			assumed := slices.Concat(c.Assumed[entry.Name], c.Assumed[link.Job])
			if barred[link.Job] != "" {
				assumed = append(assumed, link.Job)
			}
			slices.Sort(assumed)
			c.Assumed[entry.Name] = slices.Compact(assumed)
		}
		switch {
		case j.AlwaysRuns != "":
			barred[entry.Name] = "it may have side effects, as " + j.AlwaysRuns
		case j.Environment != "":
			barred[entry.Name] = "it may have side effects, as it has an environment"
		case j.Status != job.Passed:
			barred[entry.Name] = "it did not pass"
		}
	}
	for _, entry := range slices.Backward(v.Run.Jobs) {
		j := v.Jobs[entry.Name]
		wanted := makes(j) &&
			(len(names) == 0 || slices.ContainsFunc(names, func(name string) bool { return isNamed(entry.Name, name) }))
		switch {
		case wanted && barred[entry.Name] != "":
			c.Barred[entry.Name] = barred[entry.Name]
		case wanted || c.Rebuilt[entry.Name]:
			c.Rebuilt[entry.Name] = true
			for _, link := range j.Needs {
				if barred[link.Job] == "" && v.Jobs[link.Job] != nil {
					c.Rebuilt[link.Job] = true
				}
			}
		}
	}
	return c, nil
}

// StandIn returns what the dependants of a job that is not rebuilt read of it.
func StandIn(v *evidence.Verified, name string) job.Outcome {
	outcome := job.Outcome{Name: name, Status: job.Skipped}
	if i := slices.IndexFunc(v.Run.Jobs, func(e evidence.Entry) bool { return e.Name == name }); i >= 0 {
		outcome.Status = v.Run.Jobs[i].Status
		outcome.Allowed = v.Run.Jobs[i].Allowed
	}
	if j := v.Jobs[name]; j != nil {
		outcome.Result.Outputs = j.Outputs
	}
	return outcome
}
