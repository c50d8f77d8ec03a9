package pipeline

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"
)

// decodeReuse reads `reuse`, which is true, false or an age.
func (d *decoder) decodeReuse(value *node) *Reuse {
	text, ok := d.decodeNonBlank(value, "reuse")
	if !ok {
		return &Reuse{}
	}
	allowed, isBool := parseBool(text)
	if isBool && allowed {
		return &Reuse{}
	}
	if isBool {
		return &Reuse{Never: "reuse is false"}
	}

	age, valid := parseDuration(text)
	if !valid {
		d.fail(value.pos, fmt.Sprintf("reuse cannot be %q", text),
			"write true, false, or the longest age of a result, such as 24h or 7d")
	}
	return &Reuse{MaxAge: age}
}

// decideReuse decides when an earlier execution may stand in for a step. The step has inherited its job's secrets by
// now. ofStep is the value of the step's own `reuse`, or nil.
func (d *decoder) decideReuse(step *Step, ofStep *Reuse, job *jobDraft) Reuse {
	ofJob := job.settings.reuse
	reuse := stricterReuse(ofJob, ofStep)
	if reuse.Never != "" {
		return reuse
	}

	// An explicit `reuse` on the step or its job overrides all the reasons below. One under `defaults` does not.
	reuse.Vouched = ofStep != nil || (ofJob != nil && !job.settings.reuseFromDefaults)
	if reuse.Vouched {
		return reuse
	}

	reuse.Never = d.sideEffectReason(&job.Job)
	// A build has a concurrency group to order its pushes, and those are repeated whether its layers are cached or not.
	reuse.KeepsLayers = step.Build != nil && reuse.Never == concurrencyReason
	if len(step.Secrets) > 0 {
		reuse.WithoutSecrets = reuse.Never
		reuse.Never = secretsReason(step.Secrets)
	}
	return reuse
}

// stricterReuse combines values of `reuse`, of which any may be nil. False wins over all, and a shorter age over a
// longer one.
func stricterReuse(values ...*Reuse) Reuse {
	var strictest Reuse
	for _, reuse := range values {
		if reuse == nil {
			continue
		}
		if strictest.Never == "" {
			strictest.Never = reuse.Never
		}
		strictest.MaxAge = shorterAge(strictest.MaxAge, reuse.MaxAge)
	}
	return strictest
}

// shorterAge returns the shorter of two ages, where zero means no limit.
func shorterAge(first, second time.Duration) time.Duration {
	if first == 0 {
		return second
	}
	if second == 0 {
		return first
	}
	return min(first, second)
}

const concurrencyReason = "its job has a concurrency group"

// sideEffectReason returns why a job may do more than its result shows, or "". The text enters the job's key, so
// rewording it changes keys.
func (d *decoder) sideEffectReason(job *Job) string {
	switch {
	case job.SSH != nil:
		return "it has the SSH agent"
	case job.IDTokens != nil:
		return "it has an identity token"
	case job.Environment != "":
		return "its job has an environment"
	case job.Manual:
		return "its job is manual"
	case d.run != nil && d.run.isScheduled():
		return "the run is scheduled"
	case job.When == WhenFailed:
		return "its job runs after a failure"
	case job.Concurrency != "":
		return concurrencyReason
	}
	return ""
}

// secretsReason returns why a step with one or more secrets is not reused.
func secretsReason(secrets []Secret) string {
	names := make([]string, len(secrets))
	for i, secret := range secrets {
		names[i] = secret.Name
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) > 1 {
		return "it has the secrets " + strings.Join(names, ", ")
	}
	return "it has the secret " + names[0]
}

// AlwaysRuns returns the reason why the step is never reused in a run, or "". It differs from Reuse.Never only in that
// an optional secret does not count if the run does not give it. isGiven reports whether the run gives a secret.
func (s *Step) AlwaysRuns(isGiven func(secret string) bool) string {
	isBecauseOfSecrets := len(s.Secrets) > 0 && s.Reuse.Never == secretsReason(s.Secrets)
	if !isBecauseOfSecrets {
		return s.Reuse.Never
	}

	isAbsent := func(secret Secret) bool { return secret.Optional && !isGiven(secret.Name) }
	present := slices.DeleteFunc(slices.Clone(s.Secrets), isAbsent)
	if len(present) == 0 {
		return s.Reuse.WithoutSecrets
	}
	return secretsReason(present)
}

var hostGlobPattern = regexp.MustCompile(`^[a-z0-9_*-]+(\.[a-z0-9_*-]+)*$`)

// ParseHostGlob checks an item of `downloads`. It returns the glob as hosts are spelt: in lower case, and without a
// final dot.
func ParseHostGlob(text string) (string, error) {
	glob := strings.TrimSuffix(strings.ToLower(text), ".")
	if !hostGlobPattern.MatchString(glob) {
		const format = "%q is not a host such as dl.example.com or *.example.com, with no scheme, port or path"
		return "", fmt.Errorf(format, shorten(text))
	}
	return glob, nil
}

func (d *decoder) decodeDownloads(value *node) []string {
	var globs []string
	for _, host := range d.decodeNonBlankList(value, "a host") {
		glob, err := ParseHostGlob(host.Value)
		if err != nil {
			d.fail(host.Pos, err.Error(), "write one name for each item of the list, in quotes if it starts with *")
			continue
		}
		globs = append(globs, glob)
	}
	return globs
}
