package host

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/system/proctree"
	"github.com/ingot-ci/ingot/pipeline"
)

// The entries of a jobFolder.
const (
	workspaceDir = "workspace"
	tempDir      = "tmp"
	// stepDir holds the script of one process, and its envFile and outputFile.
	stepDir = "step"

	envFile    = "env"
	outputFile = "output"
)

// jobFolder is the folder of one attempt. All access goes through the root, so no link that a step has made leads out
// of the folder.
type jobFolder struct {
	root *os.Root
}

// makeJobFolder makes a new folder in parent, and returns the path that `pwd -P` would print there.
func makeJobFolder(parent string) (string, error) {
	if parent == "" {
		return "", errors.New("the task names no place for it")
	}
	absolute, err := filepath.Abs(parent)
	if err != nil {
		return "", err
	}
	resolved, err := filepath.EvalSymlinks(absolute)
	if err != nil {
		return "", err
	}
	return os.MkdirTemp(resolved, "job-")
}

// path returns the absolute path of a name in the folder.
func (f *jobFolder) path(name ...string) string {
	return filepath.Join(f.root.Name(), filepath.Join(name...))
}

// prepare makes all that a process expects in the folder. An earlier process may have removed or replaced any of it.
func (f *jobFolder) prepare() error {
	for _, name := range []string{workspaceDir, tempDir} {
		if err := f.ensureDir(name); err != nil {
			return err
		}
	}
	if err := f.replaceDir(stepDir); err != nil {
		return err
	}
	for _, name := range []string{envFile, outputFile} {
		if err := f.root.WriteFile(filepath.Join(stepDir, name), nil, 0o600); err != nil {
			return err
		}
	}
	return nil
}

// ensureDir ensures that a name is a folder that its owner can use.
func (f *jobFolder) ensureDir(name string) error {
	if info, err := f.root.Lstat(name); err == nil && info.IsDir() {
		return f.root.Chmod(name, info.Mode()|0o700)
	}
	return f.replaceDir(name)
}

// replaceDir puts an empty folder in the place of whatever has the name.
func (f *jobFolder) replaceDir(name string) error {
	if err := proctree.RemoveAll(f.path(name)); err != nil {
		return err
	}
	return f.root.Mkdir(name, 0o755)
}

// readExport reads envFile or outputFile. The file counts as empty if the step has put anything else in its place.
func (f *jobFolder) readExport(name string) []byte {
	name = filepath.Join(stepDir, name)
	if info, err := f.root.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := f.root.Open(name)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, sandbox.MaxExport))
	return data
}

// localName turns a path as a container would have it into a name in a jobFolder, if it is /workspace or below.
func localName(path string) (name string, inWorkspace bool) {
	if path == pipeline.Workspace {
		return workspaceDir, true
	}
	below, found := strings.CutPrefix(path, pipeline.Workspace+"/")
	name, err := filepath.Localize(below)
	return filepath.Join(workspaceDir, name), found && err == nil
}
