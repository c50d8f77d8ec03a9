package integration

import "testing"

func TestOverlappingJobsWithOtherGoalsDoNotShareOutputs(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.mustRun("image", "import", "tools:1", toolsRoot(t))
	barrier := newBarrier(env)
	env.write("source", "")
	env.write("Makefile", "debug: MODE = debug\nrelease: MODE = release\ndebug release: /obj/app\n"+
		"/obj/app: source ; echo $(MODE) > $@\n")
	ship := barrier.command() + "; echo built $(cat /obj/app)"
	env.writePipeline("  debug: {image: 'tools:1', caches: {obj: /obj}, run: 'make debug; " + ship + "'}\n" +
		"  release: {image: 'tools:1', caches: {obj: /obj}, run: 'make release; " + ship + "'}\n")

	run := env.start("run", "-j", "2")
	barrier.awaitArrivals(t, 2)
	barrier.open()
	run.exits(0).waitFor("| built debug").waitFor("| built release")
}
