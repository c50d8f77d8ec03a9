package proctree

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

// No test here is parallel, as Run kills all children of the process.

// leaveDescendants is a script that leaves a child, an orphan, and an orphan in another session. All three keep the
// output open. It prints their IDs.
const leaveDescendants = `
sleep 600 & a=$!
b=$(sleep 600 >&2 & echo $!)
c=$(setsid sh -c 'trap "" TERM; sleep 600 >&2 & echo $!')
echo $a $b $c
`

// workerVariable holds a script. If it is set, the test binary runs that script under Guard, and runs no tests.
const workerVariable = "PROCTREE_TEST_WORKER"

func TestMain(m *testing.M) {
	if script := os.Getenv(workerVariable); script != "" {
		os.Exit(worker(script))
	}
	os.Exit(m.Run())
}

// worker prints the ID of the guarded process, runs a script in it, and returns the exit code.
func worker(script string) int {
	code, done, err := Guard()
	if err != nil {
		panic(err)
	}
	if done {
		return code
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	fmt.Println(os.Getpid())
	exit, err := Run(ctx, shell(script, os.Stdout))
	if err != nil {
		return 3
	}
	return exit.Code
}

func shell(script string, output io.Writer) Command {
	return Command{Path: "/bin/sh", Args: []string{"sh", "-c", script}, Env: os.Environ(), Output: output}
}

func requireGone(t *testing.T, ids string) {
	t.Helper()
	if len(strings.Fields(ids)) != 3 {
		t.Fatalf("the script printed %q", ids)
	}
	for id := range strings.FieldsSeq(ids) {
		if _, err := os.Stat("/proc/" + id); err == nil {
			t.Errorf("process %s is still there", id)
		}
	}
}

type writerFunc func([]byte) error

func (w writerFunc) Write(p []byte) (int, error) { return len(p), w(p) }

func TestExit(t *testing.T) {
	for script, want := range map[string]struct {
		code   int
		output string
	}{
		"echo a; echo b >&2; echo c; cat; exit 7": {7, "a\nb\nc\n"},
		"kill -TERM 0; sleep 600":                 {143, ""},
		"head -c 5000000 /dev/zero":               {0, strings.Repeat("\x00", 5_000_000)},
		// An orphan that nobody reaps would keep this waiting.
		`p=$(sleep 600 >&2 & echo $!); kill -9 $p; while kill -0 $p 2>/dev/null; do sleep 0.01; done`: {0, ""},
	} {
		var output strings.Builder
		exit, err := Run(t.Context(), shell(script, &output))
		if err != nil || exit != (Exit{Code: want.code}) || output.String() != want.output {
			t.Errorf("%s: got %+v, %v, %.40q", script, exit, err, output.String())
		}
	}
	_, err := Run(t.Context(), Command{Path: filepath.Join(t.TempDir(), "absent")})
	if _, unstarted := errors.AsType[*StartError](err); !unstarted {
		t.Errorf("got %v", err)
	}
}

func TestEndKillsAll(t *testing.T) {
	var output strings.Builder
	exit, err := Run(t.Context(), shell(leaveDescendants, &output))
	if err != nil || exit != (Exit{}) {
		t.Errorf("got %+v, %v", exit, err)
	}
	requireGone(t, output.String())
}

func TestCancelAndWriteErrorKillAll(t *testing.T) {
	for _, want := range []error{context.Canceled, io.ErrClosedPipe} {
		ctx, cancel := context.WithCancel(t.Context())
		var ids string
		output := writerFunc(func(p []byte) error {
			ids = string(p)
			if errors.Is(want, context.Canceled) {
				cancel()
				return nil
			}
			return want
		})
		_, err := Run(ctx, shell(leaveDescendants+"sleep 600", output))
		cancel()
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		requireGone(t, ids)
	}
}

// timeOut runs a script into its time limit, and returns the output. It doubles the limit and the grace until the
// script has printed a text, so a slow machine only takes longer.
func timeOut(t *testing.T, script, text string) string {
	for limit := 200 * time.Millisecond; limit < time.Minute; limit *= 2 {
		var output strings.Builder
		command := shell(script, &output)
		command.Limit = limit
		command.Grace = limit
		exit, err := Run(t.Context(), command)
		if err != nil || !exit.TimedOut || exit.Survivors {
			t.Fatalf("got %+v, %v", exit, err)
		}
		if strings.Contains(output.String(), text) {
			return output.String()
		}
	}
	t.Fatalf("the script never printed %q", text)
	return ""
}

func TestTimeOutKillsWhatIgnoresTerm(t *testing.T) {
	requireGone(t, timeOut(t, leaveDescendants+"sleep 600", "\n"))
}

func TestTimeOutLetsChildrenTidyUp(t *testing.T) {
	timeOut(t, `setsid sh -c 'trap "sleep 0.1; echo tidied; exit" TERM; while :; do sleep 0.05; done' & wait`, "tidied")
}

func TestRelayLeavesAPipeThatAnotherHolds(t *testing.T) {
	pipe, end, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	defer pipe.Close()
	defer end.Close()
	_, _ = end.WriteString("last")

	treeGone := make(chan struct{})
	output := writerFunc(func([]byte) error {
		close(treeGone)
		return nil
	})
	if err := relay(output, pipe, treeGone); err != nil {
		t.Error(err)
	}
}

func TestGuard(t *testing.T) {
	for name, c := range map[string]struct {
		toWorker bool
		signal   syscall.Signal
		code     int
	}{
		"the worker is killed": {true, syscall.SIGKILL, 137},
		"the guard is killed":  {false, syscall.SIGKILL, -1},
		"TERM is passed on":    {false, syscall.SIGTERM, 3},
	} {
		t.Run(name, func(t *testing.T) {
			guard := exec.Command("/proc/self/exe")
			guard.Env = append(os.Environ(), workerVariable+"="+leaveDescendants+"sleep 600")
			pipe, err := guard.StdoutPipe()
			if err != nil {
				t.Fatal(err)
			}
			if err := guard.Start(); err != nil {
				t.Fatal(err)
			}

			output := bufio.NewReader(pipe)
			workerPID, _ := output.ReadString('\n')
			ids, _ := output.ReadString('\n')
			target := guard.Process.Pid
			if c.toWorker {
				target, err = strconv.Atoi(strings.TrimSpace(workerPID))
				if err != nil {
					t.Fatal(err)
				}
			}
			if err := syscall.Kill(target, c.signal); err != nil {
				t.Fatal(err)
			}

			// The output ends when both the guard and the worker have exited.
			_, _ = io.Copy(io.Discard, output)
			_ = guard.Wait()
			if guard.ProcessState.ExitCode() != c.code {
				t.Errorf("the guard ended with %v", guard.ProcessState)
			}
			requireGone(t, ids)
		})
	}
}

func TestRemoveAll(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "job")
	outside := t.TempDir()
	const script = `
		set -e
		mkdir -p "$0/a/b" "$0/$(printf '\377')/c" "$1/kept"
		touch "$0/a/b/f"
		ln -s "$1/kept" "$0/a/link"
		chmod 500 "$1/kept" "$0"/*
		chmod 0 "$0/a/b" "$0"`
	output, err := exec.Command("sh", "-c", script, dir, outside).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, output)
	}

	// The second call finds nothing to remove, which is no error.
	if err := errors.Join(RemoveAll(dir), RemoveAll(dir)); err != nil {
		t.Error(err)
	}
	if _, err := os.Lstat(dir); err == nil {
		t.Error("the folder is still there")
	}
	info, err := os.Stat(filepath.Join(outside, "kept"))
	if err != nil || info.Mode().Perm() != 0o500 {
		t.Errorf("the link was followed: %v, %v", info, err)
	}
}
