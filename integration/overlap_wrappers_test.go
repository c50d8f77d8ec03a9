package integration

import "testing"

func TestOverlappingWrappersWithOtherVariablesDoNotShareOutputs(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	barrier := newBarrier(env)
	env.write("build.awk", `BEGIN { print ENVIRON["MODE"] > "/obj/app" }`)
	script := "awk -f build.awk; " + barrier.command() + "; echo built $(cat /obj/app)"
	env.writePipeline("  debug: {env: {MODE: debug}, caches: {obj: /obj}, run: '" + script + "'}\n" +
		"  release: {env: {MODE: release}, caches: {obj: /obj}, run: '" + script + "'}\n")

	run := env.start("run", "-j", "2")
	barrier.awaitArrivals(t, 2)
	barrier.open()
	run.exits(0).waitFor("| built debug").waitFor("| built release")
}
