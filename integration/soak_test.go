package integration

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"
)

var soakRuns = flag.Int("soak", 2*len(soakFaults), "how many runs the soak makes")

func init() {
	flag.Func("ingot", "test the binary at this `path`, and build none", func(path string) error {
		binary = func(testing.TB) string { return path }
		return nil
	})
}

// soakFault is a fault that the soak injects during a run. The empty string is no fault.
type soakFault string

const (
	interrupt   soakFault = "interrupt"
	killCommand soakFault = "kill of the command"
	killDaemon  soakFault = "kill of the daemon"
	prune       soakFault = "prune"
	fullDisk    soakFault = "full disk"

	// soakOverlap is the number of runs at a time.
	soakOverlap = 5
	soakDisk    = 300e6
	soakBudget  = 40e6
	// soakSlack is for what the budget leaves out: the reserve, databases and run records.
	soakSlack = 25e6
)

// soakFaults holds the faults in the proportion in which they occur. It is shuffled again and again, and each run
// draws one entry.
var soakFaults = append(make([]soakFault, 15), interrupt, interrupt, interrupt, killCommand, killCommand, killDaemon,
	prune, prune, prune, fullDisk)

// outage counts the starts and ends of a fault that affects every run, so that each run can tell whether it was
// exposed.
type outage struct{ begun, over atomic.Int64 }

// during counts an outage that lasts while do runs.
func (o *outage) during(do func()) {
	o.begun.Add(1)
	defer o.over.Add(1)
	do()
}

// watch returns a function that reports whether there has been an outage at any time since this call.
func (o *outage) watch() func() bool {
	over := o.over.Load()
	return func() bool { return o.begun.Load() > over }
}

// soak is the state of TestSoak.
type soak struct {
	*testEnv
	disk       smallDisk
	dead, full outage
	outside    soakOutside
	// outsideURL is the URL at which a step reaches outside.
	outsideURL string
	// pace is how long a run has lately taken, so that faults strike within runs on any machine.
	pace atomic.Int64

	mu     sync.Mutex
	counts map[string]int
}

// count adds one to a line of the summary that the test logs.
func (s *soak) count(what string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.counts[what]++
}

// TestSoak makes many overlapping runs of random projects while it injects faults. It compares each run with a
// model, and checks that the daemon leaks nothing.
//
// The daemon is killed only in the first rounds. In the others one process lives on, so that its leaks add up.
func TestSoak(t *testing.T) {
	t.Parallel()
	s := &soak{testEnv: newTestEnv(t), counts: map[string]int{}}
	s.disk = newSmallDisk(t, s.home(), soakDisk)
	s.outsideURL = s.serveOutside(&s.outside)
	scratch := t.TempDir()
	s.prefix = s.disk.enter
	s.vars = append(s.vars, fmt.Sprintf("INGOT_DISK_BUDGET=%.0fMB", soakBudget/1e6),
		"TOKEN="+soakSecret, "TMPDIR="+scratch)
	t.Cleanup(func() {
		s.start("daemon", "stop").wait()
		if t.Failed() {
			log, _ := os.ReadFile(filepath.Join(s.disk.path, "daemon", "daemon.log"))
			t.Logf("the daemon's log:\n%s", log)
		}
	})
	s.mustRun("image", "import", "small:1", smallRoot(t))
	s.writePipeline("  warm: {reuse: false, run: 'true'}\n")
	began := time.Now()
	s.mustRun("run", "-C", s.project)
	s.pace.Store(int64(time.Since(began)))
	s.mustRun("daemon", "stop")
	s.mustRun("cache")
	idle := resourcesOf(s.daemonPID(), s.home())

	perRound := max(len(soakFaults), *soakRuns/10)
	rounds := max(2, *soakRuns/perRound)
	var daemons []int
	var memory []int64
	for round := range rounds {
		killsDaemon := round < max(1, rounds*3/10)
		s.round(round*perRound, perRound, killsDaemon)
		s.mustRun("run", "-C", s.project)
		pid := s.daemonPID()
		eventually(t, func() error { return resourcesOf(pid, s.home()).beyond(idle) })
		eventually(t, func() error { return s.usesAtMost(soakBudget + soakSlack) })
		daemons = append(daemons, pid)
		if !killsDaemon && pid != daemons[round-1] {
			t.Errorf("the daemon ended by itself in round %d", round+1)
		}
		memory = append(memory, s.settledMemory(pid, rounds))
		held := resourcesOf(pid, s.home())
		t.Logf("%d runs, %s: daemon %d has %.1f MB of memory, %d descriptors and %d mounts; the disk holds %.1f MB",
			(round+1)*perRound,
			time.Since(began).Round(time.Second), pid, float64(memory[round])/1e6, len(held["descriptors"]),
			len(held["mounts"]), float64(s.disk.used())/1e6)
	}
	if rounds >= 10 {
		middle := slices.Max(memory[rounds-6 : rounds-3])
		last := slices.Min(memory[rounds-2:])
		if last > middle*12/10 {
			t.Errorf("the daemon's memory does not level off: %d", memory)
		}
	}
	for _, what := range slices.Sorted(maps.Keys(s.counts)) {
		t.Logf("%5d %s", s.counts[what], what)
	}
	if s.counts["jobs: ran"] == 0 || s.counts["jobs: cached"] == 0 {
		t.Error("the runs do not exercise the cache")
	}
	s.leavesNothing(scratch)
}

// settledMemory returns the daemon's memory. In a soak that is long enough to check that figure, it gives the daemon
// time to return what it has freed.
func (s *soak) settledMemory(pid, rounds int) int64 {
	least := anonymousMemory(s.t, pid)
	for range rounds / 10 * 50 {
		time.Sleep(100 * time.Millisecond)
		least = min(least, anonymousMemory(s.t, pid))
	}
	return least
}

// usesAtMost returns an error if the disk holds more bytes than the limit.
func (s *soak) usesAtMost(limit int64) error {
	if used := s.disk.used(); used > limit {
		return fmt.Errorf("the disk holds %d bytes, want at most %d", used, limit)
	}
	return nil
}

// leavesNothing checks that no secret is on disk, and that pruning and stopping the daemon leave no files or cgroups
// behind.
func (s *soak) leavesNothing(scratch string) {
	inHome := fileWith(s.disk.path+"/", soakSecret)
	inScratch := fileWith(scratch, soakSecret)
	if path := cmp.Or(inHome, inScratch); path != "" {
		s.t.Errorf("%s holds the secret", path)
	}
	// What a full disk has kept BuildKit from deleting goes at the next start.
	s.mustRun("daemon", "stop")
	usage := decode[struct {
		Total    int64
		Imported int64 `json:"imported_images"`
	}](s.t, s.mustRun("cache", "prune", "--all", "--json"))
	err := s.usesAtMost(usage.Imported + soakSlack)
	if err != nil || usage.Total != usage.Imported {
		s.t.Errorf("after pruning all, the usage is %+v: %v", usage, err)
	}
	s.t.Logf("after pruning all, the disk holds %.1f MB", float64(s.disk.used())/1e6)
	s.mustRun("daemon", "stop")
	left := slices.Concat(cgroupsOf(s.home(), ""), glob(scratch+"/*"),
		glob(s.disk.path+"/daemon/buildkit/*/snapshots/snapshots/*"))
	if len(left) > 0 {
		s.t.Errorf("these are left: %q", left)
	}
}

// round makes the runs with the numbers from first on, soakOverlap at a time.
func (s *soak) round(first, runs int, killsDaemon bool) {
	random := rand.New(rand.NewPCG(*chaosSeed, uint64(first)))
	var faults []soakFault
	for len(faults) < runs {
		for _, index := range random.Perm(len(soakFaults)) {
			faults = append(faults, soakFaults[index])
		}
	}
	var next atomic.Int64
	var workers sync.WaitGroup
	for worker := range soakOverlap {
		workers.Go(func() {
			for {
				i := int(next.Add(1) - 1)
				if i >= runs {
					return
				}
				if faults[i] == killDaemon && !killsDaemon {
					faults[i] = ""
				}
				s.run(first+i, filepath.Join(s.dir, fmt.Sprint("lane", worker)), faults[i])
			}
		})
	}
	workers.Wait()
}

// run makes one run in dir, injects the fault at a random moment of it, and compares the run with the model.
func (s *soak) run(number int, dir string, fault soakFault) {
	c := newSoakCase(*chaosSeed, number, s.outsideURL)
	random := rand.New(rand.NewPCG(uint64(number), *chaosSeed))
	checkout := &testEnv{t: s.t, project: filepath.Join(dir, "project")}
	out := filepath.Join(dir, "out")
	for name, content := range c.files {
		checkout.write(name, content)
	}
	must(s.t, os.RemoveAll(out))
	exposure := s.exposure()
	began := time.Now()
	issued := s.outside.issued.Load()
	run := s.start("run", "-C", checkout.project, "-o", out, "--json", "--progress", "plain", "--secret", "TOKEN")
	if fault != "" {
		select {
		case <-run.ended:
		case <-time.After(time.Duration(random.Int64N(s.pace.Load()))):
		}
		s.injectFault(fault, run, random)
	}
	code := run.wait()
	log := run.stderr.String()
	cause := exposure(code, log)
	switch {
	// A command has no signal handler in its first moments, so an interrupt may also kill it.
	case fault == interrupt && (code == 130 || code == -1), fault == killCommand && code == -1:
		cause = fault
	case code == 0:
		s.pace.Store((3*s.pace.Load() + int64(time.Since(began))) / 4)
	}

	var document soakDocument
	unread := json.Unmarshal([]byte(run.stdout.String()), &document)
	wrong := c.differences(document, log, cause != "")
	wrong = append(wrong, s.outside.missedDeployments(c, document, log, issued)...)
	if cause == "" && (code != c.exitCode() || unread != nil) {
		wrong = append(wrong, fmt.Sprintf("it exited with %d, want %d", code, c.exitCode()))
	}
	for _, j := range c.jobs {
		for path, want := range j.artifacts {
			got, _ := os.ReadFile(filepath.Join(out, j.name, path))
			if cause == "" && string(got) != want {
				wrong = append(wrong, fmt.Sprintf("it delivered %s with %.70q", path, got))
			}
		}
	}
	if strings.Contains(log+run.stdout.String(), soakSecret) {
		wrong = append(wrong, "it shows the secret")
	}
	if len(wrong) > 0 {
		s.t.Errorf("run %d of seed %d, with the fault %q: %s\n%s\n%s", number, *chaosSeed, fault,
			strings.Join(wrong, "; "), c.files["ingot.yml"], log)
	}
	s.count(fmt.Sprintf("runs: exit %d, %s", code, cmp.Or(cause, "as the model says")))
	for _, j := range document.Jobs {
		s.count("jobs: " + outcomeLabel(j.Status, j.Cached))
	}
}

// exposure returns a function that finds the outage since this call that explains a command's exit code. An outage
// counts only if the command's log names it.
func (s *soak) exposure() func(code int, log string) soakFault {
	dead := s.dead.watch()
	full := s.full.watch()
	return func(code int, log string) soakFault {
		switch {
		case code == 3 && full() && strings.Contains(log, "ingot: the disk that holds "+s.home()+" is full"):
			return fullDisk
		// A step that fails is blamed on the disk only if that is still full when it ends.
		case code == 1 && full() && strings.Contains(log, "No space left on device"):
			return fullDisk
		case code == 3 && dead() && strings.Contains(log, "ingot: the daemon stopped"):
			return killDaemon
		}
		return ""
	}
}

// injectFault injects a fault while the run is going on.
func (s *soak) injectFault(fault soakFault, run *process, random *rand.Rand) {
	s.count("faults: " + string(fault))
	switch fault {
	case interrupt:
		_ = run.cmd.Process.Signal(os.Interrupt)
	case killCommand:
		_ = run.cmd.Process.Kill()
	case killDaemon:
		// Another kill may have come first.
		if status := s.start("daemon", "status", "--json"); status.wait() == 0 {
			pid := decode[struct{ PID int }](s.t, status.stdout.String()).PID
			s.dead.during(func() {
				_ = syscall.Kill(pid, syscall.SIGKILL)
				for len(glob(fmt.Sprintf("/proc/%d/task/*/fd/*", pid))) > 0 {
					time.Sleep(time.Millisecond)
				}
			})
		}
	case prune:
		exposure := s.exposure()
		pruning := s.start("cache", "prune", pick(random, []string{"--all", "--keep=10MB", "--unused-for=1s"}))
		if code := pruning.wait(); code != 0 && exposure(code, pruning.stderr.String()) == "" {
			s.t.Errorf("%s exited with %d:\n%s", pruning.cmd, code, pruning.stderr.String())
		}
	case fullDisk:
		s.full.during(func() {
			free, err := s.disk.fill(pick(random, []int64{0, 0, 100e3, 2e6}))
			must(s.t, err)
			// Every run that starts meanwhile fails at once, so the outage is brief.
			time.Sleep(time.Duration(random.Int64N(s.pace.Load() / 3)))
			must(s.t, free())
		})
	}
}
