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

// newInitProject returns a project with the files of a txtar archive, and the pipeline that `ingot init` writes for
// them. vars go into the stand-in for the image.
func newInitProject(t *testing.T, image, files string, vars ...string) *exampleProject {
	t.Helper()
	example := &exampleProject{testEnv: newTestEnv(t)}
	example.importStandIn(image, vars...)
	must(t, os.Remove(filepath.Join(example.project, "ingot.yml")))
	for _, file := range txtar.Parse([]byte(files)).Files {
		example.write(file.Name, string(file.Data))
	}
	example.contains(example.mustRun("init"), "next: ingot run\n")
	if warnings := example.start("check").exits(0).stderr.String(); warnings != "" {
		t.Errorf("check has something to say:\n%s", warnings)
	}
	return example
}

func TestInitGo(t *testing.T) {
	t.Parallel()
	example := newInitProject(t, "golang:1.26", `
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
	example.runExpecting("go=ran image=ran")
	example.contains(example.output("go/coverage.out"), "example.com/sum/sum.go:")
	example.write("README.md", "No Go job reads this.\n")
	example.runExpecting("go=cached", "go")
}

func TestInitNode(t *testing.T) {
	t.Parallel()
	example := newInitProject(t, "node:22", `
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
	example.runExpecting("node=ran")
	example.contains(example.output("node/junit.xml"), `name="adds up"`)
	example.replace("packages/sum/index.js", "a + b", "a - b")
	example.expectSteps(example.runExpecting("node=failed"), "node", "cached", "failed")
}

func TestInitPython(t *testing.T) {
	t.Parallel()
	example := newInitProject(t, "python:3.13", `
-- requirements.txt --
psycopg
-- stock.py --
COUNT = 3
-- tests/test_stock.py --
import stock

def test_count():
    assert stock.COUNT == 3
`)
	example.runExpecting("python=ran")
	example.contains(example.output("python/junit.xml"), `tests="1"`, `failures="0"`)
	example.replace("stock.py", "3", "4")
	example.expectSteps(example.runExpecting("python=failed"), "python", "cached", "failed")
}

func TestInitReplacesNothing(t *testing.T) {
	t.Parallel()
	example := newInitProject(t, "alpine:3.22", "")
	example.runExpecting("test=ran")
	if example.read("ingot.schema.json") != example.mustRun("schema") {
		t.Error("the schema line leads to no schema")
	}
	example.write("ingot.yml", "mine")
	example.write("ingot.schema.json", "mine")
	example.write("long/ingot.yaml", "mine")
	must(t, os.Symlink("elsewhere", filepath.Join(example.project, "link.yml")))
	for _, args := range [][]string{{"init"}, {"init", "-C", "long"}, {"init", "-f", "link.yml"}} {
		example.start(args...).exits(2).waitFor("is there already")
	}
	example.contains(example.mustRun("init", "-f", "my own.yml"), "next: ingot run -f 'my own.yml'\n")
	if example.read("ingot.yml")+example.read("ingot.schema.json") != "minemine" {
		t.Error("init has replaced a file")
	}
}

// TestCompletionInShells presses Tab in real shells, and checks the commands, flags and job names that they
// complete.
func TestCompletionInShells(t *testing.T) {
	t.Parallel()
	for shell, setup := range map[string]string{
		"bash --norc": "source <(ingot completion bash)",
		"zsh -f":      "autoload -U compinit; compinit -u -D; source <(ingot completion zsh)",
		"fish -N":     "ingot completion fish | source",
	} {
		t.Run(shell, func(t *testing.T) {
			t.Parallel()
			env := newTestEnv(t)
			words := strings.Fields(shell)
			// The file has a mistake, which must not keep any name from being offered.
			env.write("sub/other.yml", `jobs:
  build: {image: a, matrix: {os: ["it's $(mine)"]}, run: b}
  test:unit: {image: a, rnu: b}
`)
			cmd := exec.Command(program(t, words[0]), words[1:]...)
			cmd.Dir = env.project
			cmd.Env = append(slices.Clone(env.vars), "TERM=dumb")
			terminal, err := pty.StartWithSize(cmd, &pty.Winsize{Cols: 200, Rows: 24})
			must(t, err)
			t.Cleanup(func() {
				_ = cmd.Process.Kill()
				_ = cmd.Wait()
				_ = terminal.Close()
			})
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
	env := newTestEnv(t)
	env.vars = append(env.vars, "NO_COLOR=1")
	env.writePipeline("  test: {steps: ['true', 'echo a command that is longer than the line >/dev/null; exit 3']}\n")
	env.write("wrong.yml", `jobs:
  test: {image: 'small:1', run: 'a long command that comes first', artefacts: dist}
`)
	for _, c := range [][2]string{
		{"run", "Failed in"},
		{"check -f wrong.yml", "1 mistake found"},
		{"runs", "JOBS"},
		{"--help", "show help"},
		{"run --help", "to -C"},
	} {
		run, _, output := onTerminal(env, 40, 24, strings.Fields(c[0])...)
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
	report := startProcess(t, cmd).exits(3).stdout.String()
	requireText(t, report, "MB free\n  fix: ", "inodes are free", "mounted with noexec")
}

func TestDoctorWithoutNewPrivileges(t *testing.T) {
	t.Parallel()
	run := startProcess(t, asUser(t, true, "ingot doctor; setpriv --no-new-privs ingot doctor")).exits(3)
	requireText(t, run.stdout.String(), "✓ rights", "✓ daemon",
		"✗ rights    this process may gain no privileges")
}
