package integration

import (
	"fmt"
	"io"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/creack/pty"
)

var cursorUp = regexp.MustCompile(`\r\x1b\[(\d*)A`)

// screenOf replays what the live view wrote, which only ever moves up and rewrites whole lines.
func screenOf(output string) []string {
	var lines []string
	moves := cursorUp.FindAllStringSubmatch(output, -1)
	for i, part := range cursorUp.Split(output, -1) {
		if up := 1; i > 0 {
			_, _ = fmt.Sscan(moves[i-1][1], &up)
			lines = lines[:len(lines)-up]
		}
		written := strings.Split(ansi.Strip(part), "\r\n")
		lines = append(lines, written[:len(written)-1]...)
	}
	return lines
}

func TestLiveViewOnATerminal(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	g := newGate(s)
	s.pipeline(`  build:
    steps:
      - {name: prepare, run: 'true'}
      - name: compile
        run: |
          seq 100; printf '\033]0;title\007\033[2Jclean %0200d\n' 0
          ` + g.command() + `
  wait: {needs: build, run: echo waiting; sleep 9999}
`)
	const width, height = 60, 12
	terminal, device, err := pty.Open()
	must(t, err)
	defer terminal.Close()
	must(t, pty.Setsize(terminal, &pty.Winsize{Cols: width, Rows: height}))
	cmd := s.command("run")
	cmd.Env = append(cmd.Environ(), "TERM=xterm")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = device, device, device
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	run := launch(t, cmd)
	must(t, device.Close())
	var output syncBuffer
	go func() { _, _ = io.Copy(&output, terminal) }()

	shows := func(pattern string) (screen []string) {
		t.Helper()
		eventually(t, func() error {
			if screen = screenOf(output.String()); !regexp.MustCompile(pattern).MatchString(strings.Join(screen, "\n")) {
				return fmt.Errorf("the screen does not match %s:\n%s", pattern, strings.Join(screen, "\n"))
			}
			return nil
		})
		return screen
	}
	frame := shows(`^. build +\S+s  step 2 of 2\n  ✓ prepare  \S+s\n  . compile  \S+s\n(    │ \d+\n)+    │ clean 0+…\n0 of 2 jobs ended, 1 running`)
	if len(frame) >= height {
		t.Errorf("the frame has %d lines", len(frame))
	}
	for _, line := range frame {
		if ansi.StringWidth(line) >= width {
			t.Errorf("this line would wrap: %s", line)
		}
	}

	g.open()
	shows(`^✓ build  passed in \S+\n(?s:.*)│ waiting\n1 of 2 jobs ended`)
	_, err = terminal.WriteString("\x03")
	must(t, err)
	run.exits(130)
	shows(`\n! wait   canceled\n\nCanceled in \S+: 1 passed, 1 canceled \(run \S+\)$`)
	if text := output.String(); strings.Contains(text, "\x1b]0;") || strings.Contains(text, "\x1b[2J") {
		t.Error("a step has driven the terminal")
	}
}
