// Package provenance shows what evidence says: where an artifact or image came from, and whether a policy admits it.
//
// Text from evidence is not trusted, so it reaches the screen only in printable form.
package provenance

import (
	"fmt"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/job"
)

// PrintOrigin prints where the named subject came from: its run, the job that made it, and that job's needs as a tree.
func PrintOrigin(out screen.Screen, name string, verified *evidence.Verified, origin evidence.Origin) {
	run := verified.Run
	out.Check(true, "%s is genuine: %s", name, origin.Subject.Digest)
	title := screen.Printable(fmt.Sprintf("run %s of %s", run.ID, run.Project))
	out.Printf("%s\n", out.Paint(screen.Bold, title))
	out.Line("│  ", "%s", describeSource(run.Source))
	out.Line("│  ", "%s in the scope %s, signed by %s", run.Status, run.Scope, run.Signer)

	tree := &jobTree{out: out, verified: verified, printed: map[*evidence.Job]bool{}}
	tree.printBranch("", true, origin.Job, "made "+origin.Subject.Name)
	tree.printOtherJobs()
}

// jobTree prints jobs with their needs below them.
type jobTree struct {
	out      screen.Screen
	verified *evidence.Verified
	// printed holds the jobs whose details are on the screen. A job that several others need gets them only once.
	printed map[*evidence.Job]bool
}

// printBranch prints a job and its needs. The role says what the job contributed, and isLast is true for the last
// branch of its parent.
func (t *jobTree) printBranch(indent string, isLast bool, j *evidence.Job, role string) {
	connector := indent + "├─ "
	childIndent := indent + "│  "
	if isLast {
		connector = indent + "└─ "
		childIndent = indent + "   "
	}
	if t.printed[j] {
		t.out.Line(connector, "%s %s; see above", j.Name, role)
		return
	}
	t.printed[j] = true

	if j.Status != job.Passed {
		role += ", though it did not pass"
	}
	t.out.Line(connector+t.out.Paint(screen.Bold, screen.Printable(j.Name)), " %s", role)

	detailIndent := childIndent + "   "
	if len(j.Needs) > 0 {
		detailIndent = childIndent + "│  "
	}
	t.printDetails(detailIndent, j)

	for i, link := range j.Needs {
		t.printBranch(childIndent, i == len(j.Needs)-1, t.verified.Follow(link), roleOf(link))
	}
}

// roleOf says what a need gave to the job that needs it.
func roleOf(link evidence.Link) string {
	switch {
	case link.Artifacts != "":
		return "gave its artifacts"
	case link.Image != "":
		return "gave its image"
	}
	return "gave its outputs"
}

func (t *jobTree) printDetails(indent string, j *evidence.Job) {
	if j.Reused {
		t.out.Line(indent, "reused from run %s", j.Run)
		t.out.Line(indent, "of %s", describeSource(j.Source))
	}

	started := j.Started.UTC().Format(time.DateTime + " UTC")
	runner := fmt.Sprintf("%s (host %s, %s)", j.Runner.Name, j.Runner.Host.Host, j.Runner.Executor)
	t.out.Line(indent, "executed %s on %s, signed by %s", started, runner, j.Signer)

	for _, image := range j.Images {
		name, _, _ := strings.Cut(image.Name, "@")
		if image.Imported {
			name += ", imported,"
		}
		// The digest is cut after "sha256:" and twelve digits.
		t.out.Line(indent, "image %s %.19s", name, image.Digest)
	}

	printUnlessEmpty := func(label, value string) {
		if value != "" {
			t.out.Line(indent, "%s: %s", label, value)
		}
	}
	printUnlessEmpty("secrets", strings.Join(j.Secrets, ", "))
	printUnlessEmpty("reports", describeReports(j.Reports))
	printUnlessEmpty("weakened by", describeWeaknesses(j.Weaknesses))
	printUnlessEmpty("reproduced by", strings.Join(j.ReproducedBy, ", "))
}

// printOtherJobs lists the jobs of the run that the tree has not shown.
func (t *jobTree) printOtherJobs() {
	var lines []string
	for _, entry := range t.verified.Run.Jobs {
		line := fmt.Sprintf("%s: %s", entry.Name, entry.Status)
		// A job without a statement has only its entry in the run.
		if j := t.verified.Jobs[entry.Name]; j != nil {
			if t.printed[j] {
				continue
			}
			line = strings.TrimSuffix(line+"; "+describeReports(j.Reports), "; ")
		}
		lines = append(lines, line)
	}
	if len(lines) == 0 {
		return
	}

	t.out.Printf("%s\n", t.out.Paint(screen.Bold, "other jobs of the run"))
	for _, line := range lines {
		t.out.Line("   ", "%s", line)
	}
}
