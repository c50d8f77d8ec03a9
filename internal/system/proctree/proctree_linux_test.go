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

// scatter leaves a child, an orphan and an orphan in another session, which all hold the output. It prints their ids.
const scatter = `
sleep 600 & a=$!
b=$(sleep 600 >&2 & echo $!)
c=$(setsid sh -c 'trap "" TERM; sleep 600 >&2 & echo $!')
echo $a $b $c
`

const workerVariable = "PROCTREE_TEST_WORKER"

func TestMain(m *testing.M) {
	if script := os.Getenv(workerVariable); script != "" {
		os.Exit(worker(script))
	}
	os.Exit(m.Run())
}

func worker(script string) int {
	if code, done, err := Guard(); err != nil {
		panic(err)
	} else if done {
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
		if exit, err := Run(t.Context(), shell(script, &output)); err != nil ||
			exit != (Exit{Code: want.code}) || output.String() != want.output {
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
	if exit, err := Run(t.Context(), shell(scatter, &output)); err != nil || exit != (Exit{}) {
		t.Errorf("got %+v, %v", exit, err)
	}
	requireGone(t, output.String())
}

func TestCancelAndWriteErrorKillAll(t *testing.T) {
	for _, want := range []error{context.Canceled, io.ErrClosedPipe} {
		ctx, cancel := context.WithCancel(t.Context())
		var ids string
		_, err := Run(ctx, shell(scatter+"sleep 600", writerFunc(func(p []byte) error {
			ids = string(p)
			if errors.Is(want, context.Canceled) {
				cancel()
				return nil
			}
			return want
		})))
		cancel()
		if !errors.Is(err, want) {
			t.Errorf("got %v, want %v", err, want)
		}
		requireGone(t, ids)
	}
}

// timeOut doubles the limit and the grace until the script has printed a text, so a slow machine only takes longer.
func timeOut(t *testing.T, script, text string) string {
	for limit := 200 * time.Millisecond; limit < time.Minute; limit *= 2 {
		var output strings.Builder
		command := shell(script, &output)
		command.Limit = limit
		command.Grace = limit
		if exit, err := Run(t.Context(), command); err != nil || !exit.TimedOut || exit.Survivors {
			t.Fatalf("got %+v, %v", exit, err)
		} else if strings.Contains(output.String(), text) {
			return output.String()
		}
	}
	t.Fatalf("the script never printed %q", text)
	return ""
}

func TestTimeOutKillsWhatIgnoresTerm(t *testing.T) {
	requireGone(t, timeOut(t, scatter+"sleep 600", "\n"))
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
	over := make(chan struct{})
	if err := relay(writerFunc(func([]byte) error {
		close(over)
		return nil
	}), pipe, over); err != nil {
		t.Error(err)
	}
}

func TestGuard(t *testing.T) {
	for name, c := range map[string]struct {
		worker bool
		signal syscall.Signal
		code   int
	}{
		"the worker is killed": {true, syscall.SIGKILL, 137},
		"the guard is killed":  {false, syscall.SIGKILL, -1},
		"TERM is passed on":    {false, syscall.SIGTERM, 3},
	} {
		t.Run(name, func(t *testing.T) {
			guard := exec.Command("/proc/self/exe")
			guard.Env = append(os.Environ(), workerVariable+"="+scatter+"sleep 600")
			pipe, err := guard.StdoutPipe()
			err = errors.Join(err, guard.Start())
			if err != nil {
				t.Fatal(err)
			}
			output := bufio.NewReader(pipe)
			first, _ := output.ReadString('\n')
			ids, _ := output.ReadString('\n')
			target := guard.Process.Pid
			if c.worker {
				target, err = strconv.Atoi(strings.TrimSpace(first))
				if err != nil {
					t.Fatal(err)
				}
			}
			if err := syscall.Kill(target, c.signal); err != nil {
				t.Fatal(err)
			}
			// It ends when both have gone.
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
	script := `mkdir -p "$0/a/b" "$0/$(printf '\377')/c" "$1/kept" && touch "$0/a/b/f" && ln -s "$1/kept" "$0/a/link" && chmod 500 "$1/kept" "$0"/* && chmod 0 "$0/a/b" "$0"`
	if output, err := exec.Command("sh", "-c", script, dir, outside).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, output)
	}
	if err := errors.Join(RemoveAll(dir), RemoveAll(dir)); err != nil {
		t.Error(err)
	}
	if _, err := os.Lstat(dir); err == nil {
		t.Error("the folder is still there")
	}
	if info, err := os.Stat(filepath.Join(outside, "kept")); err != nil || info.Mode().Perm() != 0o500 {
		t.Errorf("the link was followed: %v, %v", info, err)
	}
}
