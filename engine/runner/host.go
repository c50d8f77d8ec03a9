package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/system/proctree"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// The folders in a host job's own.
const (
	hostWorkspace = "workspace"
	hostTemp      = "tmp"
	// hostStep holds the script and the exports of one try.
	hostStep = "step"
)

// hostFolder is the folder of one attempt at a host job. All access goes
// through the root, so no link that a step has made leads out of it.
type hostFolder struct {
	root *os.Root
}

// runOnHost runs the steps directly on this machine, in a folder that lasts as long.
func (e *execution) runOnHost(ctx context.Context) (err error) {
	if e.Shell {
		return fault.Mistake(fmt.Errorf("job %s runs on the host, and has no container to open a shell in",
			e.Spec.Name), "")
	}
	dir, err := makeJobFolder(e.Folder)
	if err != nil {
		return fmt.Errorf("cannot make a folder for job %s: %w", e.Spec.Name, err)
	}
	defer func() {
		if err := proctree.RemoveAll(dir); err != nil {
			e.warn("its folder is left behind: " + err.Error())
		}
	}()
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	e.folder = &hostFolder{root}
	e.unrepeatable = true
	err = e.runSteps(ctx)
	if locked, isLocked := errors.AsType[*unreadable](err); isLocked {
		e.fail(job.Failure{Message: locked.Error(), Fix: "leave it readable for the agent's user"})
		return nil
	}
	return err
}

// makeJobFolder returns the path that a step's `pwd -P` would print.
func makeJobFolder(parent string) (string, error) {
	if parent == "" {
		return "", errors.New("the task names no place for it")
	}
	parent, err := filepath.Abs(parent)
	if err == nil {
		parent, err = filepath.EvalSymlinks(parent)
	}
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(parent, "job-")
}

// path returns the absolute path of a name in the folder.
func (h *hostFolder) path(name ...string) string {
	return filepath.Join(h.root.Name(), filepath.Join(name...))
}

// provide makes one of the folder's own, which a step may have removed or replaced.
func (h *hostFolder) provide(name string) error {
	if info, err := h.root.Lstat(name); err == nil && info.IsDir() {
		return h.root.Chmod(name, info.Mode()|0o700)
	}
	return h.renew(name)
}

// renew replaces one of the folder's own with an empty one.
func (h *hostFolder) renew(name string) error {
	if err := proctree.RemoveAll(h.path(name)); err != nil {
		return err
	}
	return h.root.Mkdir(name, 0o755)
}

// hostName turns a container's path into a name in the folder, if it is /workspace or below.
func hostName(path string) (name string, inWorkspace bool) {
	if path == pipeline.Workspace {
		return hostWorkspace, true
	}
	below, found := strings.CutPrefix(path, pipeline.Workspace+"/")
	name, err := filepath.Localize(below)
	return filepath.Join(hostWorkspace, name), found && err == nil
}
