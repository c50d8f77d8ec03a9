// Package reproduce chooses the jobs of a run to build again, and compares the rebuilt results with the evidence.
package reproduce

import (
	"fmt"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/job"
)

// Choice tells which jobs of a run are rebuilt, and which cannot be.
type Choice struct {
	// Rebuilt holds the names of the jobs to execute.
	Rebuilt map[string]bool
	// Excluded holds the reason for each job that was asked for, but cannot be rebuilt.
	Excluded map[string]string
	// Assumed lists, for each job, the jobs in its chain that cannot be rebuilt. Their recorded outputs are used.
	Assumed map[string][]string
}

// madeSomething reports whether a job has passed, and has made artifacts or an image. The job may be nil.
func madeSomething(executed *evidence.Job) bool {
	return executed != nil && executed.Status == job.Passed && (executed.Artifacts != "" || executed.Image != "")
}

// matchesName reports whether a name selects a job: it is the job's own name, or the name of the job's matrix.
func matchesName(jobName, name string) bool {
	return jobName == name || strings.HasPrefix(jobName, name+"[")
}

// Choose selects the named jobs, or without names all jobs that made artifacts or an image, together with all that
// they build on. It never selects a job that may have side effects. If other jobs read only the outputs of such a job,
// they are rebuilt with its recorded outputs.
func Choose(verified *evidence.Verified, names []string) (Choice, error) {
	if err := checkNames(verified, names); err != nil {
		return Choice{}, err
	}
	obstacles, assumed := findObstacles(verified)
	choice := Choice{Rebuilt: map[string]bool{}, Excluded: map[string]string{}, Assumed: assumed}

	// A job comes after its needs, so going backwards marks each need before the loop reaches it.
	for _, entry := range slices.Backward(verified.Run.Jobs) {
		executed := verified.Jobs[entry.Name]
		isNamed := slices.ContainsFunc(names, func(name string) bool { return matchesName(entry.Name, name) })
		wanted := madeSomething(executed) && (len(names) == 0 || isNamed)
		switch {
		case wanted && obstacles[entry.Name] != "":
			choice.Excluded[entry.Name] = obstacles[entry.Name]
		case wanted || choice.Rebuilt[entry.Name]:
			choice.Rebuilt[entry.Name] = true
			for _, link := range executed.Needs {
				if obstacles[link.Job] == "" && verified.Jobs[link.Job] != nil {
					choice.Rebuilt[link.Job] = true
				}
			}
		}
	}
	return choice, nil
}

// checkNames returns an error unless each name selects a job that has made artifacts or an image.
func checkNames(verified *evidence.Verified, names []string) error {
	for _, name := range names {
		found := slices.ContainsFunc(verified.Run.Jobs, func(entry evidence.Entry) bool {
			return matchesName(entry.Name, name) && madeSomething(verified.Jobs[entry.Name])
		})
		if !found {
			err := fmt.Errorf("in run %s, no job %q has made artifacts or an image", verified.Run.ID, name)
			return fault.Mistake(err, "")
		}
	}
	return nil
}

// findObstacles returns the reason for each job that cannot be rebuilt, and the value of Choice.Assumed.
func findObstacles(verified *evidence.Verified) (obstacles map[string]string, assumed map[string][]string) {
	obstacles = map[string]string{}
	assumed = map[string][]string{}
	for _, entry := range verified.Run.Jobs {
		executed := verified.Jobs[entry.Name]
		if executed == nil {
			continue
		}
		for _, link := range executed.Needs {
			names := slices.Concat(assumed[entry.Name], assumed[link.Job])
			if obstacles[link.Job] != "" {
				names = append(names, link.Job)
				if link.Artifacts != "" || link.Image != "" {
					obstacles[entry.Name] = "it builds on " + link.Job + ", which cannot be rebuilt"
				}
			}
			slices.Sort(names)
			assumed[entry.Name] = slices.Compact(names)
		}
		switch {
		case executed.AlwaysRuns != "":
			obstacles[entry.Name] = "it may have side effects, as " + executed.AlwaysRuns
		case executed.Environment != "":
			obstacles[entry.Name] = "it may have side effects, as it has an environment"
		case executed.Status != job.Passed:
			obstacles[entry.Name] = "it did not pass"
		}
	}
	return obstacles, assumed
}

// RecordedOutcome returns the recorded status and outputs of a job that is not rebuilt, for the jobs that need it.
func RecordedOutcome(verified *evidence.Verified, name string) job.Outcome {
	outcome := job.Outcome{Name: name, Status: job.Skipped}
	for _, entry := range verified.Run.Jobs {
		if entry.Name == name {
			outcome.Status = entry.Status
			outcome.Allowed = entry.Allowed
			break
		}
	}
	if executed := verified.Jobs[name]; executed != nil {
		outcome.Result.Outputs = executed.Outputs
	}
	return outcome
}
