package pipeline

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

func (d *decoder) reuse(n *node) *Reuse {
	text, ok := d.word(n, "reuse")
	if reuse, isBool := parseBool(text); isBool && !reuse {
		return &Reuse{Never: "reuse is false"}
	} else if isBool || !ok {
		return &Reuse{}
	}
	age, valid := parseDuration(text)
	if !valid {
		d.fail(n.pos, fmt.Sprintf("reuse cannot be %q", text),
			"write true, false, or the longest age of a result, such as 24h or 7d")
	}
	return &Reuse{MaxAge: age}
}

// inheritReuse decides when a step, which has its secrets by now, may be reused.
func (d *decoder) inheritReuse(step *Step, draft *stepDraft, job *jobDraft) {
	// The stricter of the job's and the step's wins.
	for _, reuse := range []*Reuse{job.reuse, draft.reuse} {
		if reuse != nil {
			step.Reuse.Never = cmp.Or(step.Reuse.Never, reuse.Never)
			step.Reuse.MaxAge = min(cmp.Or(step.Reuse.MaxAge, reuse.MaxAge), cmp.Or(reuse.MaxAge, step.Reuse.MaxAge))
		}
	}
	if step.Reuse.Never != "" {
		return
	}
	step.Reuse.Vouched = draft.reuse != nil || job.reuse != nil && !job.reuseByDefault
	if step.Reuse.Vouched {
		return
	}
	step.Reuse.Never = d.sideEffect(&job.Job)
	// A build has a group for the order of its pushes, and those are repeated whatever its layers are.
	step.Reuse.KeepsLayers = step.Build != nil && step.Reuse.Never == concurrencyReason
	if len(step.Secrets) > 0 {
		step.Reuse.WithoutSecrets = step.Reuse.Never
		step.Reuse.Never = secretsReason(step.Secrets)
	}
}

const concurrencyReason = "its job has a concurrency group"

// sideEffect says why a job may do more than its result shows, or is empty. These words enter the job's key.
func (d *decoder) sideEffect(job *Job) string {
	switch {
	case job.SSH != nil:
		return "it has the SSH agent"
	case job.IDTokens != nil:
		return "it has an identity token"
	case job.Environment != "":
		return "its job has an environment"
	case job.Manual:
		return "its job is manual"
	case d.run != nil && d.run.Event.Name == "schedule":
		return "the run is scheduled"
	case job.When == WhenFailed:
		return "its job runs after a failure"
	case job.Concurrency != "":
		return concurrencyReason
	}
	return ""
}

func secretsReason(secrets []Secret) string { return "it has " + describeSecrets(secrets) }

// AlwaysRuns returns Reuse.Never for a run that may lack some of the step's optional secrets.
func (s *Step) AlwaysRuns(isGiven func(secret string) bool) string {
	if len(s.Secrets) == 0 || s.Reuse.Never != secretsReason(s.Secrets) {
		return s.Reuse.Never
	}
	given := slices.DeleteFunc(slices.Clone(s.Secrets),
		func(secret Secret) bool { return secret.Optional && !isGiven(secret.Name) })
	if len(given) == 0 {
		return s.Reuse.WithoutSecrets
	}
	return secretsReason(given)
}

var hostGlob = regexp.MustCompile(`^[a-z0-9_*-]+(\.[a-z0-9_*-]+)*$`)

// ParseHostGlob checks an item of `downloads`, and returns it as hosts are spelt: in lower case, with no final dot.
func ParseHostGlob(text string) (string, error) {
	glob := strings.TrimSuffix(strings.ToLower(text), ".")
	if !hostGlob.MatchString(glob) {
		return "", fmt.Errorf("%q is not a host such as dl.example.com or *.example.com, with no scheme, port or path",
			label(text))
	}
	return glob, nil
}

func (d *decoder) downloads(n *node) []string {
	var globs []string
	for _, host := range d.words(n, "a host") {
		glob, err := ParseHostGlob(host.Value)
		if err != nil {
			d.fail(host.Pos, err.Error(), "write one name for each item of the list, in quotes if it starts with *")
			continue
		}
		globs = append(globs, glob)
	}
	return globs
}
