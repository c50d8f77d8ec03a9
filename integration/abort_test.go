package integration

import (
	"os"
	"testing"
)

func TestARunThatIsInterruptedTwiceKeepsItsRecord(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.writePipeline(`  stubborn:
    run: trap 'echo refused' TERM; echo started; while :; do sleep 987641 & wait || true; done
`)
	run := env.start("run").waitFor("| started")
	must(t, run.cmd.Process.Signal(os.Interrupt))
	run.waitFor("| refused")
	must(t, run.cmd.Process.Signal(os.Interrupt))
	run.exits(130).waitFor("1 canceled")
	env.start("logs", "stubborn").exits(0)
	awaitNoProcess(t, "987641")
}
