package integration

import "testing"

func TestOverlappingJobsWithOtherGoalsDoNotShareOutputs(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.ok("image", "import", "tools:1", toolsRoot(t))
	g := newGate(s)
	s.write("source", "")
	s.write("Makefile", "debug: MODE = debug\nrelease: MODE = release\ndebug release: /obj/app\n"+
		"/obj/app: source ; echo $(MODE) > $@\n")
	ship := g.command() + "; echo built $(cat /obj/app)"
	s.pipeline("  debug: {image: 'tools:1', caches: {obj: /obj}, run: 'make debug; " + ship + "'}\n" +
		"  release: {image: 'tools:1', caches: {obj: /obj}, run: 'make release; " + ship + "'}\n")

	run := s.start("run", "-j", "2")
	g.awaitArrivals(t, 2)
	g.open()
	run.exits(0).says("| built debug").says("| built release")
}
