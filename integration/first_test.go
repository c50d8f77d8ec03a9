package integration

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/charmbracelet/x/ansi"
	"github.com/creack/pty"
	"golang.org/x/tools/txtar"
)

// initialised is a site whose project has these files, and the pipeline that init writes for them.
func initialised(t *testing.T, image, files string, env ...string) *example {
	t.Helper()
	e := &example{site: newSite(t)}
	e.importStandIn(image, env...)
	must(t, os.Remove(filepath.Join(e.project, "ingot.yml")))
	for _, file := range txtar.Parse([]byte(files)).Files {
		e.write(file.Name, string(file.Data))
	}
	e.holds(e.ok("init"), "next: ingot run\n")
	if warnings := e.start("check").exits(0).stderr.String(); warnings != "" {
		t.Errorf("check has something to say:\n%s", warnings)
	}
	return e
}

func TestInitGo(t *testing.T) {
	t.Parallel()
	e := initialised(t, "golang:1.26", `
-- go.mod --
module example.com/sum

go 1.26
-- sum.go --
package sum

func Sum(a, b int) int { return a + b }
-- sum_test.go --
package sum

import "testing"

func TestSum(t *testing.T) {
	if Sum(1, 2) != 3 {
		t.Fail()
	}
}
-- Dockerfile --
FROM scratch
COPY sum.go /
`, "GOFLAGS='-gcflags=all=-N -l -dwarf=false'") // Most of the time goes into compiling the standard library.
	e.run("go=ran image=ran")
	e.holds(e.output("go/coverage.out"), "example.com/sum/sum.go:")
	e.write("README.md", "No Go job reads this.\n")
	e.run("go=cached", "go")
}

func TestInitNode(t *testing.T) {
	t.Parallel()
	e := initialised(t, "node:22", `
-- .nvmrc --
22
-- package.json --
{"name": "shop", "workspaces": ["packages/*"], "scripts": {"test": "node --test"}}
-- packages/sum/package.json --
{"name": "sum", "version": "1.0.0"}
-- packages/sum/index.js --
module.exports = (a, b) => a + b;
-- sum.test.js --
require("node:test")("adds up", () => require("node:assert").equal(require("sum")(1, 2), 3));
`)
	e.run("node=ran")
	e.holds(e.output("node/junit.xml"), `name="adds up"`)
	e.replace("packages/sum/index.js", "a + b", "a - b")
	e.stepsAre(e.run("node=failed"), "node", "cached", "failed")
}

func TestInitPython(t *testing.T) {
	t.Parallel()
	e := initialised(t, "python:3.13", `
-- requirements.txt --
psycopg
-- stock.py --
COUNT = 3
-- tests/test_stock.py --
import stock

def test_count():
    assert stock.COUNT == 3
`)
	e.run("python=ran")
	e.holds(e.output("python/junit.xml"), `tests="1"`, `failures="0"`)
	e.replace("stock.py", "3", "4")
	e.stepsAre(e.run("python=failed"), "python", "cached", "failed")
}

func TestInitReplacesNothing(t *testing.T) {
	t.Parallel()
	e := initialised(t, "alpine:3.22", "")
	e.run("test=ran")
	if e.read("ingot.schema.json") != e.ok("schema") {
		t.Error("the schema line leads to no schema")
	}
	e.write("ingot.yml", "mine")
	e.write("ingot.schema.json", "mine")
	e.write("long/ingot.yaml", "mine")
	must(t, os.Symlink("elsewhere", filepath.Join(e.project, "link.yml")))
	for _, args := range [][]string{{"init"}, {"init", "-C", "long"}, {"init", "-f", "link.yml"}} {
		e.start(args...).exits(2).says("is there already")
	}
	e.holds(e.ok("init", "-f", "my own.yml"), "next: ingot run -f 'my own.yml'\n")
	if e.read("ingot.yml")+e.read("ingot.schema.json") != "minemine" {
		t.Error("init has replaced a file")
	}
}

func TestCompletionInShells(t *testing.T) {
	t.Parallel()
	for shell, setup := range map[string]string{
		"bash --norc": "source <(ingot completion bash)",
		"zsh -f":      "autoload -U compinit; compinit -u -D; source <(ingot completion zsh)",
		"fish -N":     "ingot completion fish | source",
	} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			words := strings.Fields(shell)
			// The mistake keeps no name from being offered.
			s.write("sub/other.yml", "jobs:\n  build: {image: a, matrix: {os: [\"it's $(mine)\"]}, run: b}\n  test:unit: {image: a, rnu: b}\n")
			cmd := exec.Command(program(t, words[0]), words[1:]...)
			cmd.Dir = s.project
			cmd.Env = append(slices.Clone(s.env), "TERM=dumb")
			terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: 200, Rows: 24})
			must(t, err)
			t.Cleanup(func() { _, _, _ = cmd.Process.Kill(), cmd.Wait(), terminal.Close() })
			shown := &syncBuffer{}
			go func() { _, _ = terminal.WriteTo(shown) }()
			exchange := func(keys, answer string) {
				_, err := terminal.WriteString(keys + "\r")
				must(t, err)
				eventually(t, func() error {
					if !strings.Contains(shown.String(), answer) {
						return fmt.Errorf("after %q, the terminal does not show %q:\n%s", keys, answer, shown.String())
					}
					return nil
				})
			}
			exchange(setup+"; printf '<%s>' ready", "<ready>")
			// Ctrl-A goes to the start of the line, to have its words printed.
			exchange("ingot -C sub ru\t -f other.yml --no-c\t build\\[\t test:u\t\x01printf '<%s>' ",
				"<run><-f><other.yml><--no-cache><build[it's $(mine)]><test:unit>")
		})
	}
}

func TestNarrowTerminalWithoutColour(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.env = append(s.env, "NO_COLOR=1")
	s.pipeline("  test: {steps: ['true', 'echo a command that is longer than the line >/dev/null; exit 3']}\n")
	s.write("wrong.yml", "jobs:\n  test: {image: 'small:1', run: 'a long command that comes first', artefacts: dist}\n")
	for _, c := range [][2]string{
		{"run", "Failed in"},
		{"check -f wrong.yml", "1 mistake found"},
		{"runs", "JOBS"},
		{"--help", "show help"},
		{"run --help", "to -C"},
	} {
		run, _, output := onTerminal(s, 40, 24, strings.Fields(c[0])...)
		run.wait()
		eventually(t, func() error {
			if !strings.Contains(output.String(), c[1]) {
				return fmt.Errorf("%s does not show %q:\n%s", c[0], c[1], output.String())
			}
			return nil
		})
		if strings.Contains(output.String(), "\x1b[0m") {
			t.Errorf("%s has colours", c[0])
		}
		for _, line := range screenOf(output.String()) {
			if ansi.StringWidth(line) > 40 {
				t.Errorf("%s has the line %q", c[0], line)
			}
		}
	}
}

func TestDoctorOnACrampedDisk(t *testing.T) {
	t.Parallel()
	needRoot(t)
	dir := t.TempDir()
	cmd := exec.Command(program(t, "unshare"), "--mount", "sh",
		"-ec", `mount -t tmpfs -o size=8m,nr_inodes=500,noexec disk "$0"; INGOT_HOME=$0 ingot doctor`, dir)
	cmd.Env = baseEnv(t, dir)
	(&example{site: &site{t: t}}).holds(launch(t, cmd).exits(3).stdout.String(), "MB free\n  fix: ", "inodes are free",
		"mounted with noexec")
}

func TestDoctorWithoutNewPrivileges(t *testing.T) {
	t.Parallel()
	run := launch(t, asUser(t, true, "ingot doctor; setpriv --no-new-privs ingot doctor")).exits(3)
	(&example{site: &site{t: t}}).holds(run.stdout.String(), "✓ rights", "✓ daemon",
		"✗ rights    this process may gain no privileges")
}
