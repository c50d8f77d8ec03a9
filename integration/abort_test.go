package integration

import (
	"os"
	"testing"
)

func TestARunThatIsInterruptedTwiceKeepsItsRecord(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.pipeline(`  stubborn:
    run: trap 'echo refused' TERM; echo started; while :; do sleep 987641 & wait || true; done
`)
	run := s.start("run").says("| started")
	must(t, run.cmd.Process.Signal(os.Interrupt))
	run.says("| refused")
	must(t, run.cmd.Process.Signal(os.Interrupt))
	run.exits(130).says("1 canceled")
	s.start("logs", "stubborn").exits(0)
	noProcessWith(t, "987641")
}
