package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// rounds waits until a watch has come to rest that many times, and returns what it has said since the time before.
func (r *running) rounds(count int) (said string) {
	r.t.Helper()
	eventually(r.t, func() error {
		parts := strings.Split(r.stderr.String(), "watching for changes")
		if len(parts) <= count {
			return fmt.Errorf("%s has not come to rest %d times:\n%s", r.cmd, count, r.stderr.String())
		}
		said = parts[count-1]
		return nil
	})
	return said
}

func requireText(t testing.TB, text string, wanted ...string) {
	t.Helper()
	for _, part := range wanted {
		if part, unwanted := strings.CutPrefix(part, "!"); strings.Contains(text, part) == unwanted {
			t.Fatalf("it is %t that %q is in:\n%s", unwanted, part, text)
		}
	}
}

func TestWatchRepeatsOnlyWhatAnEditAffects(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	const jobs = `  code: {inputs: code, run: cat code | cut -c1 > out, artifacts: out}
  next: {needs: code, inputs: [], reuse: false, run: echo next has $(cat out)}
  broken: {inputs: docs, run: echo checking; grep -q good docs}
  token: {inputs: [], secrets: TOKEN, allow-failure: true, run: test $TOKEN = corrected}
`
	s.pipeline(jobs)
	s.write("code", "a1")
	s.write("docs", "bad")
	s.write(".env", "TOKEN=mistyped")
	watch := s.start("run", "--watch", "--secret-file", ".env")
	requireText(t, watch.rounds(1), "next has a", "1 failed, 1 failed but allowed, 2 passed")

	s.write("code", "a2")
	requireText(t, watch.rounds(2), "edited: code", "why: input changed: code", "!> echo next", "!> echo checking",
		"no edit has affected it", "1 failed")
	s.write("docs", "good")
	requireText(t, watch.rounds(3), "> echo checking", "!> echo next", "Passed in")

	s.pipeline(jobs + "  typo: {rnu: x}\n")
	requireText(t, watch.rounds(4), "rnu", "mistake")
	s.write("code", "b")
	watch.rounds(5)
	s.pipeline(jobs)
	requireText(t, watch.rounds(6), "next has b", "Passed in")
	requireText(t, s.ok("why", "broken"), "was cached", "input changed: docs")

	// No job reads the first. The second is no source.
	s.write("unread", "x")
	s.write(".env", "TOKEN=corrected")
	requireText(t, watch.rounds(7), "edited: .env\n", "> test", "Passed in")
	must(t, watch.cmd.Process.Signal(os.Interrupt))
	watch.exits(130)
}

func TestWatchCancelsOnlyWhatIsObsolete(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := newGate(s)
	s.env = append(s.env, "INGOT_PARALLEL=8")
	s.pipeline(fmt.Sprintf(`  edited: {inputs: a, run: "%[1]s; echo edited saw $(cat a)"}
  lint: {inputs: a, run: cp a linted, artifacts: linted}
  queued: {inputs: [], concurrency: one, needs: {job: lint, artifacts: false}, run: "%[1]s"}
  behind: {inputs: [], concurrency: one, needs: {job: lint, artifacts: false}, run: "%[1]s; true"}
  spared: {inputs: b, reuse: false, steps: [echo begun, "%[1]s; echo spared saw $(cat b)"]}
  last: {needs: [edited, spared], inputs: [], run: echo the end}
`, g.command()))
	s.write("a", "old")
	s.write("b", "old")
	watch := s.start("run", "--watch", "-o", "out").says("waiting for another job of the concurrency group")
	g.awaitArrivals(t, 3)
	s.write("a", "new")
	watch.says("canceled edited, which an edit made obsolete")
	g.awaitArrivals(t, 4)
	eventually(t, func() error {
		if linted, _ := os.ReadFile(s.project + "/out/lint/linted"); string(linted) != "new" {
			return fmt.Errorf("the output is %q", linted)
		}
		return nil
	})
	g.open()
	requireText(t, watch.rounds(1), "| edited saw new", "!| edited saw old", "| spared saw old", "!canceled spared",
		"!canceled queued", "!canceled behind", "the end", "6 passed")
	if len(g.arrivals) != 5 {
		t.Errorf("%d steps came to the gate", len(g.arrivals))
	}
	requireText(t, s.ok("logs", "spared"), "begun\nspared saw old\n")
}
