package steps

import (
	"context"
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
	// exportsMountPoint lies in the container's /dev, and so leaves no trace in the container's filesystem.
	exportsMountPoint = "/dev/ingot"
	// envFile and outputFile are the files $INGOT_ENV and $INGOT_OUTPUT.
	envFile    = "env"
	outputFile = "output"
	// cancelPipe is the named pipe on which the wrapper script waits to be told to end its step.
	cancelPipe = "cancel"
)

// exportsFolder is the daemon's path of the folder through which a step and the daemon exchange files. The folder is
// in memory, as those files may hold secrets.
type exportsFolder string

// mountExports creates the folder for a step, and adds it to the step's container. The caller must remove it.
func mountExports(ctr *container) (exportsFolder, error) {
	dir, err := os.MkdirTemp("", "exports")
	if err != nil {
		return "", err
	}
	exports := exportsFolder(dir)
	if err := exports.fill(); err != nil {
		exports.remove()
		return "", err
	}

	ctr.mounts = append(ctr.mounts, executor.Mount{Src: exports, Dest: exportsMountPoint})
	ctr.process.Meta.Env = executor.ReplaceEnv(ctr.process.Meta.Env, []string{
		"INGOT_ENV=" + path.Join(exportsMountPoint, envFile),
		"INGOT_OUTPUT=" + path.Join(exportsMountPoint, outputFile),
	})
	return exports, nil
}

func (e exportsFolder) fill() error {
	// Whoever the step's user is, it may also replace the files, as sed -i does.
	if err := os.Chmod(string(e), 0o777); err != nil {
		return err
	}
	if err := e.create(envFile); err != nil {
		return err
	}
	return e.create(outputFile)
}

func (e exportsFolder) path(name string) string {
	return filepath.Join(string(e), name)
}

// create makes an empty file that any user can write.
func (e exportsFolder) create(name string) error {
	return os.WriteFile(e.path(name), nil, 0o666)
}

// read returns at most daemon.MaxExport bytes of a file. It returns nothing if the step has replaced the file with
// anything but a regular file.
func (e exportsFolder) read(name string) []byte {
	info, err := os.Lstat(e.path(name))
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	file, err := os.OpenFile(e.path(name), os.O_RDONLY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return nil
	}
	defer file.Close()
	data, _ := io.ReadAll(io.LimitReader(file, daemon.MaxExport))
	return data
}

func (e exportsFolder) remove() {
	_ = os.RemoveAll(string(e))
}

// relayCancel tells the step's wrapper script if the client cancels the step. It does so until stop is called.
func (e exportsFolder) relayCancel(client *watcher) (stop func(), err error) {
	if err := syscall.Mkfifo(e.path(cancelPipe), 0o666); err != nil {
		return nil, err
	}
	// As the pipe is open for reading too, it keeps a message that is written before the wrapper listens.
	pipe, err := os.OpenFile(e.path(cancelPipe), os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	stopWatching := context.AfterFunc(client.canceled, func() { _, _ = fmt.Fprintln(pipe, client.request.Execution) })
	return func() {
		stopWatching()
		pipe.Close()
	}, nil
}

// Mount implements executor.Mountable.
func (e exportsFolder) Mount(context.Context, bool) (executor.MountableRef, error) {
	return bindMount(e), nil
}

// bindMount implements executor.MountableRef for a folder of the daemon.
type bindMount string

func (b bindMount) Mount() (mounts []mount.Mount, release func() error, err error) {
	bind := mount.Mount{Type: "bind", Source: string(b), Options: []string{"rbind", "nosuid", "nodev"}}
	return []mount.Mount{bind}, func() error { return nil }, nil
}

func (bindMount) IdentityMapping() *user.IdentityMapping {
	return nil
}
