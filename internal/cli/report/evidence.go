package report

import (
	"cmp"
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/admit"
	"github.com/ingot-ci/ingot/internal/evidence/findings"
	"github.com/ingot-ci/ingot/job"
)

// line prints text that may come from evidence.
func (s Screen) line(prefix, format string, args ...any) {
	s.printf("%s%s\n", prefix, printable(fmt.Sprintf(format, args...)))
}

// Item prints a finding after a mark.
func (s Screen) Item(mark, format string, args ...any) { s.line(mark+" ", format, args...) }

// Check prints a finding after the mark of a pass or a failure.
func (s Screen) Check(passed bool, format string, args ...any) {
	status := job.Failed
	if passed {
		status = job.Passed
	}
	s.Item(s.Mark(status), format, args...)
}

func sourceOf(source evidence.Source) string {
	if source.Commit == "" {
		return "files that are in no commit"
	}
	state := "clean"
	if source.Dirty {
		state = "dirty"
	}
	if ref := cmp.Or(source.Tag, source.Branch); ref != "" {
		state = ref + ", " + state
	}
	return strings.TrimPrefix(fmt.Sprintf("%s at commit %.12s (%s)", source.Repository, source.Commit, state), " at ")
}

// Origin prints as a tree where something came from.
func (s Screen) Origin(name string, v *evidence.Verified, origin evidence.Origin) {
	run := v.Run
	s.Check(true, "%s is genuine: %s", name, origin.Subject.Digest)
	s.printf("%s\n", s.paint(bold, printable(fmt.Sprintf("run %s of %s", run.ID, run.Project))))
	s.line("│  ", "%s", sourceOf(run.Source))
	s.line("│  ", "%s in the scope %s, signed by %s", run.Status, run.Scope, run.Signer)
	t := &tree{Screen: s, verified: v, shown: map[*evidence.Job]bool{}}
	t.branch("", true, origin.Job, "made "+origin.Subject.Name)
	var others []string
	for _, entry := range run.Jobs {
		if j := v.Jobs[entry.Name]; j == nil {
			others = append(others, fmt.Sprintf("%s: %s", entry.Name, entry.Status))
		} else if !t.shown[j] {
			others = append(others,
				strings.TrimSuffix(fmt.Sprintf("%s: %s; %s", entry.Name, entry.Status, reportsOf(j.Reports)), "; "))
		}
	}
	if len(others) > 0 {
		s.printf("%s\n", s.paint(bold, "other jobs of the run"))
	}
	for _, other := range others {
		s.line("   ", "%s", other)
	}
}

type tree struct {
	Screen
	verified *evidence.Verified
	shown    map[*evidence.Job]bool
}

func (t *tree) branch(indent string, last bool, j *evidence.Job, role string) {
	corner := "├─ "
	below := indent + "│  "
	if last {
		corner = "└─ "
		below = indent + "   "
	}
	if t.shown[j] {
		t.line(indent+corner, "%s %s; see above", j.Name, role)
		return
	}
	t.shown[j] = true
	if j.Status != job.Passed {
		role += ", though it did not pass"
	}
	t.line(indent+corner+t.paint(bold, printable(j.Name)), " %s", role)
	detail := below + "   "
	if len(j.Needs) > 0 {
		detail = below + "│  "
	}
	if j.Reused {
		t.line(detail, "reused from run %s", j.Run)
		t.line(detail, "of %s", sourceOf(j.Source))
	}
	t.line(detail, "executed %s on %s (host %s, %s), signed by %s", j.Started.UTC().Format(time.DateTime+" UTC"),
		j.Runner.Name, j.Runner.Host.Host, j.Runner.Executor, j.Signer)
	for _, image := range j.Images {
		name, _, _ := strings.Cut(image.Name, "@")
		if image.Imported {
			name += ", imported,"
		}
		t.line(detail, "image %s %.19s", name, image.Digest)
	}
	for _, fact := range [][2]string{
		{"secrets", strings.Join(j.Secrets, ", ")}, {"reports", reportsOf(j.Reports)},
		{"weakened by", weaknessesOf(j.Weaknesses)}, {"reproduced by", strings.Join(j.ReproducedBy, ", ")},
	} {
		if fact[1] != "" {
			t.line(detail, "%s: %s", fact[0], fact[1])
		}
	}
	for i, link := range j.Needs {
		role := "gave its outputs"
		if link.Artifacts != "" {
			role = "gave its artifacts"
		} else if link.Image != "" {
			role = "gave its image"
		}
		t.branch(below, i == len(j.Needs)-1, t.verified.Follow(link), role)
	}
}

type phrases []string

func (p *phrases) add(applies bool, text string) {
	if applies {
		*p = append(*p, text)
	}
}

func weaknessesOf(w evidence.Weaknesses) string {
	var all phrases
	all.add(w.Network, "the network")
	all.add(w.HostLoopback, "the host's loopback")
	all.add(w.Privileged, "privileges")
	all.add(w.SSH, "an SSH agent")
	all.add(len(w.Devices) > 0, Count(len(w.Devices), "device"))
	all.add(len(w.CacheMounts) > 0, Count(len(w.CacheMounts), "cache mount"))
	all.add(len(w.ReusedSteps) > 0, Count(len(w.ReusedSteps), "reused step"))
	return strings.Join(all, ", ")
}

func reportsOf(summary findings.Summary) string {
	var all phrases
	if tests := summary.Tests; tests != nil {
		all.add(true, fmt.Sprintf("%s passed, %d failed", Count(tests.Passed, "test"), tests.Failed))
	}
	if coverage := summary.Coverage; coverage != nil {
		all.add(true, fmt.Sprintf("%g%% coverage", math.Floor(coverage.Percent*10)/10))
	}
	if levels := summary.SARIF; levels != nil {
		all.add(true,
			fmt.Sprintf("SARIF with %s and %s", Count(levels.Errors, "error"), Count(levels.Warnings, "warning")))
	}
	all.add(len(summary.SBOMs) > 0, Count(len(summary.SBOMs), "SBOM"))
	all.add(len(summary.Unreadable) > 0, Count(len(summary.Unreadable), "unreadable report"))
	return strings.Join(all, ", ")
}

// Decision prints each rule with its verdict and reason, and then the decision.
func (s Screen) Decision(name string, d admit.Decision) {
	var names []string
	for _, verdict := range d.Verdicts {
		names = append(names, verdict.Rule)
	}
	for _, verdict := range d.Verdicts {
		s.Check(verdict.Passed, "%s  %s", pad(verdict.Rule, nameWidth(names)),
			strings.ReplaceAll(verdict.Reason, "\n", " "))
	}
	if d.Admitted {
		s.line(s.paint(green, "Admitted:"), " %s", name)
	} else {
		s.line(s.paint(red, "Denied:"), " %s", name)
	}
}
