package integration

import "testing"

func TestOverlappingWrappersWithOtherVariablesDoNotShareOutputs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := newGate(s)
	s.write("build.awk", `BEGIN { print ENVIRON["MODE"] > "/obj/app" }`)
	script := "awk -f build.awk; " + g.command() + "; echo built $(cat /obj/app)"
	s.pipeline("  debug: {env: {MODE: debug}, caches: {obj: /obj}, run: '" + script + "'}\n" +
		"  release: {env: {MODE: release}, caches: {obj: /obj}, run: '" + script + "'}\n")

	run := s.start("run", "-j", "2")
	g.awaitArrivals(t, 2)
	g.open()
	run.exits(0).says("| built debug").says("| built release")
}
