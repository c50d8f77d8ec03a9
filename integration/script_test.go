package integration

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/rogpeppe/go-internal/testscript"
)

// TestScripts runs the transcripts in testdata/script. Each starts in $WORK,
// with a home of its own that has the images small:1 and tools:1.
func TestScripts(t *testing.T) { runScripts(t, false, "*") }

// TestScriptsOnAStockDaemon runs, on a stock buildkitd, the transcripts that do not concern Ingot's own daemon.
func TestScriptsOnAStockDaemon(t *testing.T) {
	runScripts(t, true, "artifacts_*", "build_image", "cache_levels", "cache_mounts", "cache_reuse", "cache_wrappers",
		"control_outputs", "control_steps", "run_failure", "run_json",
		"run_parallel", "run_steps", "run_timeout", "secrets_*", "services_basics", "source_patch")
}

// runScripts runs the transcripts whose names match the patterns.
func runScripts(t *testing.T, onStock bool, patterns ...string) {
	needEngine(t)
	var files []string
	for _, pattern := range patterns {
		matches, _ := filepath.Glob(filepath.Join("testdata", "script", pattern+".txtar"))
		files = append(files, matches...)
	}
	program(t, "docker-registry", "registry")
	program(t, "skopeo")
	repository, err := filepath.Abs("..")
	must(t, err)
	testscript.Run(t, testscript.Params{
		Files:               files,
		RequireUniqueNames:  true,
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			t := env.T().(testing.TB)
			// The home lies outside $WORK, where it would count as source.
			s := newTestEnv(t)
			s.mustRun("image", "import", "tools:1", toolsRoot(t))
			if onStock {
				address, _ := startStock(t, true)
				s.writeConfig("hosts: [{name: local, address: " + address + "}]\n")
			}
			env.Vars = append(env.Vars, s.vars...)
			env.Vars = append(env.Vars, "SMALL_ROOT="+smallRoot(t), "TOOLS_ROOT="+toolsRoot(t), "SCRATCH="+s.dir,
				"REPOSITORY="+repository, "ARCH="+runtime.GOARCH)
			if strings.HasSuffix(t.Name(), "plan_output") {
				env.Setenv("BUILDCTL", buildctl(t))
			}
			env.Values[scriptKey{}] = &script{testEnv: s, registries: map[string]*testRegistry{}}
			return nil
		},
		Condition: func(condition string) (bool, error) {
			holds, known := map[string]bool{"root": os.Geteuid() == 0, "stock": onStock}[condition]
			if !known {
				return false, fmt.Errorf("unknown condition %q", condition)
			}
			return holds, nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"ingot":    scriptCommand((*script).ingot),
			"exits":    scriptCommand((*script).exits),
			"jobs":     scriptCommand((*script).jobs),
			"steps":    scriptCommand((*script).steps),
			"planned":  scriptCommand((*script).planned),
			"why":      scriptCommand((*script).why),
			"key":      scriptCommand((*script).key),
			"same":     same,
			"revision": revision,
			"edit":     scriptCommand((*script).edit),
			"expand":   scriptCommand((*script).expand),
			"nowhere":  scriptCommand((*script).nowhere),
			"registry": scriptCommand((*script).registry),
			"export":   scriptCommand((*script).export),
		},
	})
}

// scriptKey is the key under which testscript keeps a transcript's script.
type scriptKey struct{}

// script is the state of one transcript. Its methods are the commands that transcripts can use.
type script struct {
	*testEnv
	ts *testscript.TestScript
	// lastRun is the output of the last command with --json.
	lastRun    string
	registries map[string]*testRegistry
}

// scriptCommand turns a method of script into a testscript command that cannot be negated.
func scriptCommand(run func(*script, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		s := ts.Value(scriptKey{}).(*script)
		s.ts = ts
		run(s, args)
	}
}

// ingot implements `ingot ARGS...`, which runs ingot and requires it to pass.
func (s *script) ingot(args []string) { s.exits(slices.Concat([]string{"0", "ingot"}, args)) }

// exits implements `exits CODE PROGRAM ARGS...`, which requires the program to end with exactly that code.
func (s *script) exits(args []string) {
	code := 0
	err := s.ts.Exec(args[1], args[2:]...)
	type exitError interface {
		error
		ExitCode() int
	}
	if exit, ok := errors.AsType[exitError](err); ok {
		code = exit.ExitCode()
	} else {
		s.ts.Check(err)
	}
	if strconv.Itoa(code) != args[0] {
		s.ts.Fatalf("the exit code is %d, want %s", code, args[0])
	}
	if slices.Contains(args, "--json") {
		s.lastRun = s.ts.ReadFile("stdout")
	}
}

// jobs implements `jobs NAME=OUTCOME...`, which lists all jobs of the last run with their outcome labels.
func (s *script) jobs(want []string) {
	var got []string
	for _, job := range decode[runDocument](s.t, s.lastRun).Jobs {
		got = append(got, job.Name+"="+outcomeLabel(job.Status, job.Cached))
	}
	if !slices.Equal(got, want) {
		s.ts.Fatalf("the jobs are %v, want %v", got, want)
	}
}

// job returns the named job of the last run.
func (s *script) job(name string) jobDocument {
	jobs := decode[runDocument](s.t, s.lastRun).Jobs
	i := slices.IndexFunc(jobs, func(job jobDocument) bool { return job.Name == name })
	if i < 0 {
		s.ts.Fatalf("the last run has no job %s", name)
	}
	return jobs[i]
}

// steps implements `steps JOB OUTCOME...`, which lists the outcome labels of all steps of a job in the last run.
func (s *script) steps(args []string) {
	var got []string
	for _, step := range s.job(args[0]).Steps {
		got = append(got, outcomeLabel(step.Status, step.Cached))
	}
	if !slices.Equal(got, args[1:]) {
		s.ts.Fatalf("the steps are %v, want %v", got, args[1:])
	}
}

// key implements `key VARIABLE JOB`, which sets the variable to the job's key in the last run.
func (s *script) key(args []string) { s.ts.Setenv(args[0], s.job(args[1]).Key) }

// same implements `same A B`, which requires two values to be equal, or to differ if it is negated. Neither may be
// empty.
func same(ts *testscript.TestScript, negated bool, args []string) {
	if len(args) != 2 || args[0] == "" || args[1] == "" || (args[0] == args[1]) == negated {
		ts.Fatalf("the values are %q", args)
	}
}

// revision implements `revision VARIABLE REV`, which sets the variable to the ID of a commit.
func revision(ts *testscript.TestScript, _ bool, args []string) {
	ts.Check(ts.Exec("git", "rev-parse", args[1]))
	ts.Setenv(args[0], strings.TrimSpace(ts.ReadFile("stdout")))
}

// edit implements `edit FILE OLD NEW`, which replaces a text that must be in the file.
func (s *script) edit(args []string) {
	content := s.ts.ReadFile(args[0])
	if !strings.Contains(content, args[1]) {
		s.ts.Fatalf("%s does not hold %q", args[0], args[1])
	}
	s.ts.Check(os.WriteFile(s.ts.MkAbs(args[0]), []byte(strings.ReplaceAll(content, args[1], args[2])), 0o644))
}

// expand implements `expand FILE VARIABLE...`, which replaces each @VARIABLE@ in the file by its value.
func (s *script) expand(args []string) {
	for _, variable := range args[1:] {
		s.edit([]string{args[0], "@" + variable + "@", s.ts.Getenv(variable)})
	}
}

// nowhere implements `nowhere TEXT DIR...`, which fails if a file below the folders holds the text.
func (s *script) nowhere(args []string) {
	for _, dir := range args[1:] {
		if path := fileWith(s.ts.MkAbs(dir), args[0]); path != "" {
			s.ts.Fatalf("%s holds %q", path, args[0])
		}
	}
}

// registry implements the commands for a registry whose address is in VARIABLE:
//
//   - `registry VARIABLE start [private]` starts a registry, and sets the variable.
//   - `registry VARIABLE push REPOSITORY:TAG [NAME=VALUE...]` pushes an image with those variables, and sets $DIGEST.
//   - `registry VARIABLE idle` fails if the registry has had a request since the last of these commands.
//   - `registry VARIABLE stop` makes the registry unreachable.
//   - `registry VARIABLE reset` does nothing else.
//
// Each of them resets the count of requests.
func (s *script) registry(args []string) {
	registry := s.registries[args[0]]
	switch args[1] {
	case "start":
		started, stop := startRegistry(s.t, filepath.Join(s.dir, args[0]), len(args) > 2)
		s.ts.Defer(stop)
		s.registries[args[0]] = started
		registry = started
		s.ts.Setenv(args[0], registry.host)
	case "push":
		s.ts.Setenv("DIGEST", registry.push(s.t, args[2], args[3:]...))
	case "idle":
		if n := registry.requests.Load(); n > 0 {
			s.ts.Fatalf("the registry has had %d requests", n)
		}
	case "stop":
		registry.proxy.Close()
	case "reset":
	default:
		s.ts.Fatalf("unknown verb %s", args[1])
	}
	registry.requests.Store(0)
}

// export implements `export layout|docker PATH NAME=VALUE...`, which writes an image as other tools do, and sets
// $DIGEST.
func (s *script) export(args []string) {
	image := smallImage(s.t, args[2:]...)
	path := s.ts.MkAbs(args[1])
	if args[0] == "docker" {
		s.ts.Check(tarball.WriteToFile(path, name.MustParseReference("saved:1"), image))
	} else {
		written, err := layout.Write(path, empty.Index)
		s.ts.Check(err)
		s.ts.Check(written.AppendImage(image))
	}
	digest, err := image.Digest()
	s.ts.Check(err)
	s.ts.Setenv("DIGEST", digest.String())
}
