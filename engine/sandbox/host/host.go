// Package host is the sandbox of jobs with `image: host`. Their steps run directly on this machine, in a folder that
// lasts for one attempt.
//
// Such a job needs a process to itself, as the end of a step kills all descendants of that process. The job can see
// the whole machine, so neither its result nor its steps are ever reused.
//
// This package is not stable: only pipeline and job keep their exported names.
package host

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/system/proctree"
	"github.com/ingot-ci/ingot/job"
)

// New returns a sandbox that makes the folder of each attempt inside parent, and removes it again. Parent must exist.
func New(parent string) sandbox.Sandbox { return machine{parent: parent} }

// machine implements sandbox.Sandbox.
type machine struct {
	parent string
}

func (machine) Results(*cache.Cache) sandbox.Results { return sandbox.NoResults{} }

func (machine) Explain(_ context.Context, _ *sandbox.Job, err error) error { return err }

func (m machine) Reserve(_ context.Context, j *sandbox.Job) (sandbox.Reservation, error) {
	return reservation{job: j, parent: m.parent}, nil
}

// reservation implements sandbox.Reservation. It holds nothing, as attempts on the host share nothing.
type reservation struct {
	job    *sandbox.Job
	parent string
}

func (reservation) Release() {}

func (r reservation) Attempt(
	ctx context.Context,
	reporter sandbox.Reporter,
	use func(context.Context, sandbox.Attempt) error,
) error {
	name := r.job.Spec.Name
	if r.job.ShellOnly {
		return fault.Mistake(fmt.Errorf("job %s runs on the host, and has no container to open a shell in", name), "")
	}

	dir, err := makeJobFolder(r.parent)
	if err != nil {
		return fmt.Errorf("cannot make a folder for job %s: %w", name, err)
	}
	defer func() {
		if err := proctree.RemoveAll(dir); err != nil {
			reporter.Warn("its folder is left behind: " + err.Error())
		}
	}()
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()

	err = use(ctx, &attempt{job: r.job, reporter: reporter, folder: &jobFolder{root: root}})
	if unreadable, ok := errors.AsType[*unreadableError](err); ok {
		reporter.Fail(job.Failure{Message: unreadable.Error(), Fix: "leave it readable for the agent's user"})
		return nil
	}
	return err
}

// attempt implements sandbox.Attempt.
type attempt struct {
	job      *sandbox.Job
	reporter sandbox.Reporter
	folder   *jobFolder
}

func (a *attempt) BeginStep(
	ctx context.Context,
	index int,
	archives map[digest.Digest]archive.Files,
) (sandbox.Step, error) {
	spec := &a.job.Spec.Steps[index]
	if err := a.addFiles(ctx, spec, archives); err != nil {
		return nil, err
	}
	return &step{attempt: a, spec: spec}, nil
}

// NewService always fails. The check of a pipeline refuses services in a host job before it gets here.
func (a *attempt) NewService(context.Context, *job.Service) (sandbox.Service, error) {
	return nil, errors.New("a job on the host cannot have services")
}

// Connections reports none, since nothing of a host job is reused, whatever it connects to.
func (a *attempt) Connections(context.Context) (sandbox.Connections, error) {
	return sandbox.Connections{}, nil
}

func (a *attempt) Files(context.Context) (sandbox.Filesystem, error) { return a.folder, nil }

func (a *attempt) Shell(context.Context, sandbox.Shell) (int, error) {
	return 0, &sandbox.NoShellError{Where: "in a host job"}
}
