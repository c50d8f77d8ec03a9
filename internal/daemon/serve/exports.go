package serve

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"syscall"

	"github.com/containerd/containerd/v2/core/mount"
	"github.com/moby/buildkit/executor"
	"github.com/moby/sys/user"

	"github.com/ingot-ci/ingot/internal/daemon"
)

const (
	// exportsDir lies in the container's /dev, and so leaves no trace in its filesystem.
	exportsDir = "/dev/ingot"
	envFile    = "env"
	outputFile = "output"
	// cancelPipe is where the wrapper waits for the word to end its step.
	cancelPipe = "cancel"
)

// exports is the folder of $INGOT_ENV and $INGOT_OUTPUT. It is in memory, as they may hold secrets.
type exports string

func mountExports(c *container) (exports, error) {
	dir, err := os.MkdirTemp("", "exports")
	if err != nil {
		return "", err
	}
	// Whoever the step's user is, it may also replace the files, as sed -i does.
	err = errors.Join(os.Chmod(dir, 0o777), os.WriteFile(filepath.Join(dir, envFile), nil, 0o666),
		os.WriteFile(filepath.Join(dir, outputFile), nil, 0o666))
	c.mounts = append(c.mounts, executor.Mount{Src: exports(dir), Dest: exportsDir})
	c.process.Meta.Env = executor.ReplaceEnv(c.process.Meta.Env, []string{
		"INGOT_ENV=" + path.Join(exportsDir, envFile), "INGOT_OUTPUT=" + path.Join(exportsDir, outputFile),
	})
	return exports(dir), err
}

// relayCancel tells the step's wrapper when its client cancels it, until stop is called.
func (e exports) relayCancel(w *watcher) (stop func(), err error) {
	name := filepath.Join(string(e), cancelPipe)
	if err := syscall.Mkfifo(name, 0o666); err != nil {
		return nil, err
	}
	// While the pipe is open for reading too, it keeps a word that comes before the wrapper listens.
	pipe, err := os.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	stopRelay := context.AfterFunc(w.canceled, func() { _, _ = fmt.Fprintln(pipe, w.request.Execution) })
	return func() {
		stopRelay()
		pipe.Close()
	}, nil
}

// Mount implements executor.Mountable.
func (e exports) Mount(context.Context, bool) (executor.MountableRef, error) {
	return boundFolder(e), nil
}

type boundFolder string

func (b boundFolder) Mount() ([]mount.Mount, func() error, error) {
	return []mount.Mount{
		{Type: "bind", Source: string(b), Options: []string{"rbind", "nosuid", "nodev"}},
	}, func() error { return nil }, nil
}

func (boundFolder) IdentityMapping() *user.IdentityMapping { return nil }

// read takes nothing but a plain file, whatever the step has put there.
func (e exports) read(name string) []byte {
	name = filepath.Join(string(e), name)
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, daemon.MaxExport))
	return data
}

func (e exports) remove() { _ = os.RemoveAll(string(e)) }
