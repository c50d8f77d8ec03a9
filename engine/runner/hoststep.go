package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/system/proctree"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

const (
	// termGrace is the time from TERM to KILL, as in the wrapper.
	termGrace = 5 * time.Second
	// The exit codes of a shell for a program that it cannot start, or find.
	cannotStartCode = 126
	notFoundCode    = 127

	envFile    = "env"
	outputFile = "output"
)

// tryOnHost is try for a host job. It starts from what the last try left.
func (e *execution) tryOnHost(
	ctx context.Context,
	index int,
	log *stepLog,
) (record cache.Step, failure *job.Failure, err error) {
	step := &e.Spec.Steps[index]
	if err := e.folder.prepare(); err != nil {
		return record, nil, err
	}
	workdir, inWorkspace := hostName(cmp.Or(step.Workdir, pipeline.Workspace))
	if !inWorkspace || e.folder.root.MkdirAll(workdir, 0o755) != nil {
		return record, &job.Failure{
			Message: fmt.Sprintf("step %q cannot use %s as its workdir", step.Name, step.Workdir),
			Fix:     "name a folder in /workspace, not a file or a link that leads out",
		}, nil
	}
	remove, failure, err := e.placeSecrets(step)
	defer func() { err = cmp.Or(err, remove()) }()
	if failure != nil || err != nil {
		return record, failure, err
	}

	p := e.newProcess(e.life, step, log)
	defer p.close()
	p.begin(backstop)
	code, err := e.runScript(p, e.folder.path(workdir), ctx.Done())
	// A reader of the log that stalls can hold a step up past its backstop.
	if err != nil && !errors.Is(err, errTimeUp) {
		return record, nil, err
	}
	exit := &daemon.Exit{Code: code, Env: e.folder.readExport(envFile), Outputs: e.folder.readExport(outputFile)}
	err = p.handle(daemon.StepReport{Exit: exit})
	if ctx.Err() != nil {
		return e.canceledTry(p, record)
	}
	return record, cmp.Or(p.failure(), e.readExports(step, exit, &record)), err
}

// runScript does what the wrapper does in a container.
func (e *execution) runScript(p *process, workdir string, canceled <-chan struct{}) (code int, err error) {
	env := e.hostEnv(p.step, workdir)
	call := newShellCall(runtime.GOOS, p.step, func(name string) string { return findProgram(name, workdir, env) })
	if call.program == "" {
		p.log.remark(fmt.Sprintf("this machine has no %s, which shell: names", call.args[0]))
		return notFoundCode, nil
	}
	if call.file != "" {
		if err := e.folder.root.WriteFile(filepath.Join(hostStep, call.file), []byte(call.script), 0o600); err != nil {
			return 0, err
		}
		call.args = append(call.args, e.folder.path(hostStep, call.file))
	}
	exit, err := proctree.Run(p.ctx, proctree.Command{
		Path: call.program, Args: call.args, Env: env, Dir: workdir, Output: p.log,
		Limit: time.Duration(e.timeout.Load()) * time.Second, Grace: termGrace, Canceled: canceled,
	})
	if exit.Survivors {
		e.warn(fmt.Sprintf("step %q has left processes that cannot be killed", p.step.Name))
	}
	if _, unstarted := errors.AsType[*proctree.StartError](err); unstarted {
		p.log.remark(fmt.Sprintf("cannot start the shell: %v", err))
		return cannotStartCode, nil
	} else if exit.TimedOut {
		return timedOutCode, err
	}
	return exit.Code, err
}

// hostEnv returns a step's variables. Of two with one name, the later counts.
func (e *execution) hostEnv(step *job.Step, workdir string) []string {
	env := slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		// A name that is its own and has no value was removed with `null`.
		return strings.HasPrefix(strings.ToUpper(name), "INGOT_") ||
			slices.ContainsFunc(step.Own, func(own string) bool { return sameVariable(own, name) })
	})
	temp := e.folder.path(hostTemp)
	env = append(env, "PWD="+workdir, "TMPDIR="+temp, "TEMP="+temp, "TMP="+temp)
	for _, name := range slices.Sorted(maps.Keys(step.Env)) {
		env = append(env, name+"="+step.Env[name])
	}
	env = append(env, e.exportedTo(step)...)
	for _, s := range step.Secrets {
		if s.Env != "" {
			env = append(env, s.Env+"="+e.Secrets[s.Name])
		}
	}
	return append(env, "INGOT_ENV="+e.folder.path(hostStep, envFile),
		"INGOT_OUTPUT="+e.folder.path(hostStep, outputFile))
}

func sameVariable(a, b string) bool {
	return a == b || runtime.GOOS == "windows" && strings.EqualFold(a, b)
}

// prepare comes before each try.
func (h *hostFolder) prepare() error {
	return cmp.Or(
		h.provide(hostWorkspace), h.provide(hostTemp), h.renew(hostStep),
		h.root.WriteFile(filepath.Join(hostStep, envFile), nil, 0o600),
		h.root.WriteFile(filepath.Join(hostStep, outputFile), nil, 0o600),
	)
}

// readExport takes a file for empty if the step has put anything else in its place.
func (h *hostFolder) readExport(name string) []byte {
	name = filepath.Join(hostStep, name)
	if info, err := h.root.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := h.root.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, daemon.MaxExport))
	return data
}
