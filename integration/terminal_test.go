package integration

import (
	"fmt"
	"io"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/creack/pty"
)

var cursorUp = regexp.MustCompile(`\r\x1b\[(\d*)A`)

// screenOf returns the lines that a terminal shows after the output. It relies on the live view only ever moving up
// and rewriting whole lines.
func screenOf(output string) []string {
	var lines []string
	moves := cursorUp.FindAllStringSubmatch(output, -1)
	for i, part := range cursorUp.Split(output, -1) {
		if i > 0 {
			up := 1
			_, _ = fmt.Sscan(moves[i-1][1], &up)
			lines = lines[:len(lines)-up]
		}
		written := strings.Split(ansi.Strip(part), "\r\n")
		lines = append(lines, written[:len(written)-1]...)
	}
	return lines
}

// onTerminal starts ingot on a pseudo-terminal. It returns the process, the terminal to type into, and all that
// ingot has written to it.
func onTerminal(env *testEnv, width, height uint16, args ...string) (*process, *os.File, *syncBuffer) {
	terminal, device, err := pty.Open()
	must(env.t, err)
	env.t.Cleanup(func() { _ = terminal.Close() })
	must(env.t, pty.Setsize(terminal, &pty.Winsize{Cols: width, Rows: height}))
	cmd := env.command(args...)
	cmd.Env = append(cmd.Environ(), "TERM=xterm")
	cmd.Stdin = device
	cmd.Stdout = device
	cmd.Stderr = device
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	run := startProcess(env.t, cmd)
	must(env.t, device.Close())
	output := &syncBuffer{}
	go func() { _, _ = io.Copy(output, terminal) }()
	return run, terminal, output
}

func TestDebugShellOnATerminal(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.writePipeline(`  test:
    image: small:1
    caches: {state: /state}
    services: {db: {image: "small:1", command: "httpd -f -p 80 -h /etc", ready: nc 127.0.0.1 80 </dev/null}}
    steps:
      - echo FROM=exported >> $INGOT_ENV
      - {name: fail, user: app, workdir: sub, env: {OWN: own}, run: echo left > trace; echo warm > /state/file; exit 3}
    after: test ! -e sub/by-hand; echo cleaned up
`)
	run, terminal, output := onTerminal(env, 100, 30, "run", "--debug")
	read := 0
	exchange := func(keys, answer string) {
		t.Helper()
		_, err := terminal.WriteString(keys)
		must(t, err)
		eventually(t, func() error {
			text := ansi.Strip(output.String())[read:]
			i := strings.Index(text, answer)
			if i < 0 {
				return fmt.Errorf("after %q, the terminal does not show %q:\n%s", keys, answer, text)
			}
			read += i + len(answer)
			return nil
		})
	}
	exchange("", `step "fail" failed with exit code 3. This shell has`)
	exchange("", "/workspace/sub $")
	exchange("echo $(cat trace /state/file) $FROM $OWN $(id -un); touch by-hand\r", "left warm exported own app")
	exchange("wget -qO- http://db/group | head -n 1\r", "root:x:0:")
	must(t, pty.Setsize(terminal, &pty.Winsize{Cols: 77, Rows: 22}))
	exchange("until [ \"$(stty size)\" = '22 77' ]; do sleep 0.05; done; echo re$((1+1))sized\r", "re2sized")
	// Ctrl-C reaches the shell's command, and not the run.
	exchange("sh -c 'echo a$((1+1))sleep; exec sleep 9999'\r", "a2sleep")
	exchange("\x03", "$ ")
	exchange("echo still $((1+1))\r", "still 2")
	exchange("exit\r", "Failed in")
	run.exits(1)
	if log := env.mustRun("logs", "test"); log != "cleaned up\n" {
		t.Errorf("the job's log is %q", log)
	}
}

func TestLiveViewOnATerminal(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	barrier := newBarrier(env)
	env.writePipeline(`  build:
    downloads: host.ingot.internal
    steps:
      - {name: prepare, run: 'true'}
      - name: compile
        run: |
          seq 100; printf '\033]0;title\007\033[2Jclean %0200d\n' 0
          ` + barrier.command() + `
  wait: {needs: build, run: echo waiting; sleep 9999}
`)
	const width, height = 60, 12
	run, terminal, output := onTerminal(env, width, height, "run")

	shows := func(pattern string) (screen []string) {
		t.Helper()
		eventually(t, func() error {
			screen = screenOf(output.String())
			if !regexp.MustCompile(pattern).MatchString(strings.Join(screen, "\n")) {
				return fmt.Errorf("the screen does not match %s:\n%s", pattern, strings.Join(screen, "\n"))
			}
			return nil
		})
		return screen
	}
	frame := shows(`^. build +\S+s  step 2 of 2\n  ✓ prepare  \S+s\n  . compile  \S+s\n` +
		`(    │ \d+\n)+    │ clean 0+…\n0 of 2 jobs ended, 1 running`)
	if len(frame) >= height {
		t.Errorf("the frame has %d lines", len(frame))
	}
	for _, line := range frame {
		if ansi.StringWidth(line) >= width {
			t.Errorf("this line would wrap: %s", line)
		}
	}

	barrier.open()
	shows(`^✓ build  passed in \S+\n(?s:.*)│ waiting\n1 of 2 jobs ended`)
	_, err := terminal.WriteString("\x03")
	must(t, err)
	run.exits(130)
	shows(`\n! wait   canceled\n  why: .*\n\nCritical path: build \S+ → wait .*\n` +
		`Canceled in \S+: 1 passed, 1 canceled \(run\n\S+\)$`)
	text := output.String()
	if strings.Contains(text, "\x1b]0;") || strings.Contains(text, "\x1b[2J") {
		t.Error("a step has driven the terminal")
	}
}
