package cachemount

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// step returns a step that has the volume at /cache.
func (v testVolume) step(request daemon.WatchRequest) Step {
	return Step{
		Request:  request,
		Root:     v.t.TempDir(),
		User:     "0:0",
		Mounts:   []Mount{{Path: "/cache", Volume: v.dir}},
		Stopping: v.t.Context(),
	}
}

// beginStep begins a step through the manager, and has it write the named files.
func (v testVolume) beginStep(step Step, names ...string) *Use {
	v.t.Helper()
	// A real step begins more than one tick of the filesystem's clock after the last has written.
	time.Sleep(2 * longestTick)
	use, err := v.manager.Begin(v.t.Context(), step)
	v.check(err)
	v.write(use.writers[0], names...)
	return use
}

// newWarmVolume returns a volume in which a step that passed has left the file "old".
func newWarmVolume(t *testing.T) testVolume {
	v := newTestVolume(t)
	v.beginStep(v.step(daemon.WatchRequest{Execution: "earlier"}), "old").End(t.Context(), &daemon.Exit{}, nil)
	return v
}

func (v testVolume) isBackdated(name string) bool {
	info, err := os.Stat(filepath.Join(v.path(stepcall.VolumeData), name))
	return err == nil && info.ModTime().Before(archive.Epoch)
}

func TestWhatACacheKeepsOfAStep(t *testing.T) {
	// The step writes both files. One of them is named after what some cases declare to be a secret.
	const output, token = "output", "s3cr3t-t0ken"
	all := []string{"old", output, token}
	none := []string{"old"}
	for name, test := range map[string]struct {
		request   daemon.WatchRequest
		exit      *daemon.Exit
		openFiles string

		want          []string
		wantBackdated bool
		wantLeaked    []string
	}{
		"passed":        {exit: &daemon.Exit{}, want: all},
		"failed":        {exit: &daemon.Exit{Code: 1}, want: all, wantBackdated: true},
		"killed":        {want: none},
		"timed out":     {exit: &daemon.Exit{Code: daemon.TimedOutCode}, want: none},
		"hit by signal": {exit: &daemon.Exit{Code: 139}, want: none},
		"out of memory": {exit: &daemon.Exit{Code: 1, OutOfMemory: true}, want: none},
		"out of disk":   {exit: &daemon.Exit{Code: 1, DiskFull: true}, want: none},
		"a shell": {
			request: daemon.WatchRequest{Interactive: true}, exit: &daemon.Exit{},
			want: all, wantBackdated: true,
		},
		"left a process that was writing": {
			exit: &daemon.Exit{}, openFiles: "left\nl-wx------ 1 root root 64 Jan  1 00:00 1 -> /cache/" + token + "\n",
			want: []string{"old", output}, wantBackdated: true,
		},
		"wrote a secret": {
			request: daemon.WatchRequest{Secrets: []string{token}}, exit: &daemon.Exit{},
			want: none, wantLeaked: []string{"/cache"},
		},
		"had a secret, and did not write it": {
			request: daemon.WatchRequest{Secrets: []string{"another-secret"}}, exit: &daemon.Exit{},
			want: all,
		},
		"ran cold": {request: daemon.WatchRequest{ColdRun: "7"}, exit: &daemon.Exit{}, want: []string{output, token}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v := newWarmVolume(t)
			test.request.Execution = "tested"
			v.beginStep(v.step(test.request), output, token).End(t.Context(), test.exit, []byte(test.openFiles))

			v.holds(test.want...)
			if v.isBackdated(output) != test.wantBackdated || v.isBackdated("old") {
				t.Errorf("backdated are the output: %t, the old file: %t", v.isBackdated(output), v.isBackdated("old"))
			}
			if test.exit != nil && !slices.Equal(test.exit.Leaked, test.wantLeaked) {
				t.Errorf("the leaks are %q, want %q", test.exit.Leaked, test.wantLeaked)
			}
		})
	}
}

func TestAColdRunEmptiesACacheOnlyOnce(t *testing.T) {
	v := newWarmVolume(t)
	for _, name := range []string{"first", "second"} {
		step := v.step(daemon.WatchRequest{Execution: "cold", ColdRun: "7"})
		v.beginStep(step, name).End(t.Context(), &daemon.Exit{}, nil)
	}
	v.holds("first", "second")
}

func TestTheNextDaemonRollsBackAStepThatDiedWithTheLast(t *testing.T) {
	v := newWarmVolume(t)
	v.beginStep(v.step(daemon.WatchRequest{Execution: "dead"}), "half")

	next := NewManager(daemon.Files{})
	next.index = v.manager.index
	next.Recover()
	v.holds("old")
}

func TestStepsLearnThatAnotherWasCutOff(t *testing.T) {
	v := newWarmVolume(t)
	steady := v.beginStep(v.step(daemon.WatchRequest{Execution: "steady"}))
	v.beginStep(v.step(daemon.WatchRequest{Execution: "cut-off"}), "half").End(t.Context(), nil, nil)
	late := v.beginStep(v.step(daemon.WatchRequest{Execution: "late"}))

	var steadyExit, lateExit daemon.Exit
	steady.End(t.Context(), &steadyExit, nil)
	late.End(t.Context(), &lateExit, nil)
	if !steadyExit.Disturbed || steadyExit.Spared {
		t.Errorf("the step that shared the data ends with %+v", steadyExit)
	}
	if lateExit.Disturbed || !lateExit.Spared {
		t.Errorf("the step that came later ends with %+v", lateExit)
	}
}

func TestAStepWaitsForOneThatIsBeingCutOff(t *testing.T) {
	v := newWarmVolume(t)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	canceled := v.step(daemon.WatchRequest{Execution: "cancelled"})
	canceled.Stopping = ended
	v.beginStep(canceled, "half")

	if err := v.awaitStoppingSteps(ended); err == nil {
		t.Error("the next step does not wait")
	}
}

func TestExposureSpreadsToTheOtherCachesOfAStep(t *testing.T) {
	v := newTestVolume(t)
	v.beginStep(v.step(daemon.WatchRequest{Execution: "deploy", Exposed: true})).End(t.Context(), &daemon.Exit{}, nil)

	other := t.TempDir()
	both := v.step(daemon.WatchRequest{Execution: "build"})
	both.Mounts = append(both.Mounts, Mount{Path: "/other", Volume: other})
	v.beginStep(both).End(t.Context(), &daemon.Exit{}, nil)
	if _, err := os.Stat(filepath.Join(other, stepcall.VolumeExposed)); err != nil {
		t.Errorf("a cache that a secret may have been copied to could be shared: %v", err)
	}
}
