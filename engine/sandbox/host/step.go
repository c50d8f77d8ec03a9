package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/system/proctree"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// The exit codes that a shell gives for a program that it cannot start, or cannot find.
const (
	cannotStartCode = 126
	notFoundCode    = 127
)

// step implements sandbox.Step. Its files are in the workspace already.
type step struct {
	*attempt
	spec *job.Step
}

func (s *step) Skip() {}

func (s *step) Cache() sandbox.StepCache { return sandbox.NoStepCache{} }

// Build always fails. The check of a pipeline refuses a build in a host job before it gets here.
func (s *step) Build(context.Context, sandbox.Build) (sandbox.Built, error) {
	return sandbox.Built{}, errors.New("a job on the host cannot build an image")
}

// Run cannot restore a filesystem, so a retry starts from what the process before it has left.
func (s *step) Run(ctx context.Context, script sandbox.Script) (sandbox.Termination, error) {
	if err := s.folder.prepare(); err != nil {
		return sandbox.Termination{}, err
	}
	workdir, failure := s.makeWorkdir()
	if failure != nil {
		return sandbox.Termination{Failure: failure}, nil
	}

	secrets := &secretFiles{root: s.folder.root}
	ending, err := s.runWithSecrets(ctx, script, workdir, secrets)
	removeErr := secrets.remove()
	return ending, cmp.Or(err, removeErr)
}

// makeWorkdir returns the absolute path of the step's workdir.
func (s *step) makeWorkdir() (string, *job.Failure) {
	failure := &job.Failure{
		Message: fmt.Sprintf("step %q cannot use %s as its workdir", s.spec.Name, s.spec.Workdir),
		Fix:     "name a folder in /workspace, not a file or a link that leads out",
	}
	name, inWorkspace := localName(cmp.Or(s.spec.Workdir, pipeline.Workspace))
	if !inWorkspace {
		return "", failure
	}
	if err := s.folder.root.MkdirAll(name, 0o755); err != nil {
		return "", failure
	}
	return s.folder.path(name), nil
}

func (s *step) runWithSecrets(
	ctx context.Context,
	script sandbox.Script,
	workdir string,
	secrets *secretFiles,
) (sandbox.Termination, error) {
	failure, err := secrets.placeAll(s.spec, s.job.Secrets)
	if failure != nil || err != nil {
		return sandbox.Termination{Failure: failure}, err
	}

	script.Monitor.Started()
	code, err := s.runShell(ctx, script, workdir)
	// A reader of the log that stalls can hold a process up until it is killed at its time limit. That still counts as
	// an exit.
	if err != nil && !errors.Is(err, sandbox.ErrTimeUp) {
		return sandbox.Termination{}, err
	}
	exit := &sandbox.Exit{Code: code, Env: s.folder.readExport(envFile), Outputs: s.folder.readExport(outputFile)}
	script.Monitor.Stopped()
	return sandbox.Termination{Exit: exit}, nil
}

// runShell does what translate's wrapper does in a container: it picks the shell, and enforces the time limit.
func (s *step) runShell(ctx context.Context, script sandbox.Script, workdir string) (code int, err error) {
	env := s.environment(workdir, script.Exported)
	call := newShellCall(runtime.GOOS, s.spec, func(name string) string { return findProgram(name, workdir, env) })
	if call.program == "" {
		script.Monitor.Remark(fmt.Sprintf("this machine has no %s, which shell: names", call.args[0]))
		return notFoundCode, nil
	}
	if call.file != "" {
		name := filepath.Join(stepDir, call.file)
		if err := s.folder.root.WriteFile(name, []byte(call.script), 0o600); err != nil {
			return 0, err
		}
		call.args = append(call.args, s.folder.path(name))
	}

	exit, err := proctree.Run(script.Kill, proctree.Command{
		Path:     call.program,
		Args:     call.args,
		Env:      env,
		Dir:      workdir,
		Output:   script.Monitor,
		Limit:    script.Limit,
		Grace:    sandbox.TermGrace,
		Canceled: ctx.Done(),
	})
	if exit.Survivors {
		s.reporter.Warn(fmt.Sprintf("step %q has left processes that cannot be killed", s.spec.Name))
	}
	if _, unstarted := errors.AsType[*proctree.StartError](err); unstarted {
		script.Monitor.Remark(fmt.Sprintf("cannot start the shell: %v", err))
		return cannotStartCode, nil
	}
	if exit.TimedOut {
		return sandbox.TimedOutCode, err
	}
	return exit.Code, err
}

// environment returns the variables of the step's process. Of two with one name, the later counts.
func (s *step) environment(workdir string, exported []string) []string {
	env := slices.DeleteFunc(os.Environ(), s.isWithheld)
	temp := s.folder.path(tempDir)
	env = append(env, "PWD="+workdir, "TMPDIR="+temp, "TEMP="+temp, "TMP="+temp)
	for _, name := range slices.Sorted(maps.Keys(s.spec.Env)) {
		env = append(env, name+"="+s.spec.Env[name])
	}
	env = append(env, exported...)
	for _, secret := range s.spec.Secrets {
		if secret.Env != "" {
			env = append(env, secret.Env+"="+s.job.Secrets[secret.Name])
		}
	}
	return append(env,
		"INGOT_ENV="+s.folder.path(stepDir, envFile),
		"INGOT_OUTPUT="+s.folder.path(stepDir, outputFile),
	)
}

// isWithheld reports whether the step must not inherit a variable of this process: a setting of Ingot's, or a variable
// that the step either sets itself or removes with `null`.
func (s *step) isWithheld(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	if strings.HasPrefix(strings.ToUpper(name), "INGOT_") {
		return true
	}
	return slices.ContainsFunc(s.spec.Own, func(own string) bool { return sameVariable(own, name) })
}

// sameVariable compares the names of two variables as this system does.
func sameVariable(a, b string) bool {
	return a == b || (runtime.GOOS == "windows" && strings.EqualFold(a, b))
}
