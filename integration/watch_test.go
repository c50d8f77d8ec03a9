package integration

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

// awaitRound waits until a watch has become idle count times, and returns what it printed in the last of those rounds.
func (p *process) awaitRound(count int) (output string) {
	p.t.Helper()
	eventually(p.t, func() error {
		parts := strings.Split(p.stderr.String(), "watching for changes")
		if len(parts) <= count {
			return fmt.Errorf("%s has not come to rest %d times:\n%s", p.cmd, count, p.stderr.String())
		}
		output = parts[count-1]
		return nil
	})
	return output
}

func TestWatchRepeatsOnlyWhatAnEditAffects(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	const jobs = `  code: {inputs: code, run: cat code | cut -c1 > out, artifacts: out}
  next: {needs: code, inputs: [], reuse: false, run: echo next has $(cat out)}
  broken: {inputs: docs, run: echo checking; grep -q good docs}
  token: {inputs: [], secrets: TOKEN, allow-failure: true, run: test $TOKEN = corrected}
`
	env.writePipeline(jobs)
	env.write("code", "a1")
	env.write("docs", "bad")
	env.write(".env", "TOKEN=mistyped")
	watch := env.start("run", "--watch", "--secret-file", ".env")
	requireText(t, watch.awaitRound(1), "next has a", "1 failed, 1 failed but allowed, 2 passed")

	env.write("code", "a2")
	requireText(t, watch.awaitRound(2), "edited: code", "why: input changed: code", "!> echo next", "!> echo checking",
		"no edit has affected it", "1 failed")
	env.write("docs", "good")
	requireText(t, watch.awaitRound(3), "> echo checking", "!> echo next", "Passed in")

	env.writePipeline(jobs + "  typo: {rnu: x}\n")
	requireText(t, watch.awaitRound(4), "rnu", "mistake")
	env.write("code", "b")
	watch.awaitRound(5)
	env.writePipeline(jobs)
	requireText(t, watch.awaitRound(6), "next has b", "Passed in")
	requireText(t, env.mustRun("why", "broken"), "was cached", "input changed: docs")

	// No job reads the file unread. The file .env is not source, but holds the secret.
	env.write("unread", "x")
	env.write(".env", "TOKEN=corrected")
	requireText(t, watch.awaitRound(7), "edited: .env\n", "> test", "Passed in")
	must(t, watch.cmd.Process.Signal(os.Interrupt))
	watch.exits(130)
}

func TestWatchCancelsOnlyWhatIsObsolete(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	barrier := newBarrier(env)
	env.vars = append(env.vars, "INGOT_PARALLEL=8")
	env.writePipeline(fmt.Sprintf(`  edited: {inputs: a, run: "%[1]s; echo edited saw $(cat a)"}
  lint: {inputs: a, run: cp a linted, artifacts: linted}
  queued: {inputs: [], concurrency: one, needs: {job: lint, artifacts: false}, run: "%[1]s"}
  behind: {inputs: [], concurrency: one, needs: {job: lint, artifacts: false}, run: "%[1]s; true"}
  spared: {inputs: b, reuse: false, steps: [echo begun, "%[1]s; echo spared saw $(cat b)"]}
  last: {needs: [edited, spared], inputs: [], run: echo the end}
`, barrier.command()))
	env.write("a", "old")
	env.write("b", "old")
	watch := env.start("run", "--watch", "-o", "out").waitFor("waiting for another job of the concurrency group")
	barrier.awaitArrivals(t, 3)
	env.write("a", "new")
	watch.waitFor("canceled edited, which an edit made obsolete")
	barrier.awaitArrivals(t, 4)
	eventually(t, func() error {
		if linted, _ := os.ReadFile(env.project + "/out/lint/linted"); string(linted) != "new" {
			return fmt.Errorf("the output is %q", linted)
		}
		return nil
	})
	barrier.open()
	requireText(t, watch.awaitRound(1), "| edited saw new", "!| edited saw old", "| spared saw old", "!canceled spared",
		"!canceled queued", "!canceled behind", "the end", "6 passed")
	if len(barrier.arrivals) != 5 {
		t.Errorf("%d steps came to the gate", len(barrier.arrivals))
	}
	requireText(t, env.mustRun("logs", "spared"), "begun\nspared saw old\n")
}
