package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"strings"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/opencontainers/go-digest"
	"github.com/tonistiigi/fsutil/types"

	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
)

// deliver puts a step's files into the workspace, in the order of Chain.AddFiles.
func (e *execution) deliver(ctx context.Context, step *job.Step) error {
	source := e.Archives[step.Source]
	if err := e.unpack(ctx, source.Base); err != nil {
		return err
	}
	// The base has just made real folders of all that lies above these.
	for _, name := range source.Removed {
		if !filepath.IsLocal(name) {
			return fmt.Errorf("the source's path %q is out of place", name)
		} else if err := e.folder.root.RemoveAll(path.Join(hostWorkspace, name)); err != nil {
			return err
		}
	}
	blobs := []digest.Digest{source.Patch}
	for _, extra := range step.Extras() {
		blobs = append(blobs, e.Archives[extra].Base)
	}
	for _, handover := range step.Artifacts {
		blobs = append(blobs, handover.Archive)
	}
	for _, blob := range blobs {
		if err := e.unpack(ctx, blob); err != nil {
			return err
		}
	}
	return nil
}

func (e *execution) unpack(ctx context.Context, blob digest.Digest) error {
	if blob == "" {
		return ctx.Err()
	}
	checked, err := e.Blobs.Reader(blob)
	if err != nil {
		return err
	}
	defer checked.Close()
	if err := archive.Extract(contextReader{ctx, checked}, e.folder.root, hostWorkspace); err != nil {
		return err
	}
	// Dated as they were written, files would look to make as if some were out of date.
	again, _, err := e.Blobs.File(blob)
	if err != nil {
		return err
	}
	defer again.Close()
	return archive.Walk(contextReader{ctx, again}, func(entry archive.Entry, _ io.Reader) error {
		if entry.Mode.Type() == fs.ModeSymlink {
			return nil
		}
		return e.folder.root.Chtimes(path.Join(hostWorkspace, entry.Path), archive.Epoch, archive.Epoch)
	})
}

type contextReader struct {
	ctx context.Context
	io.Reader
}

func (r contextReader) Read(p []byte) (int, error) {
	if err := r.ctx.Err(); err != nil {
		return 0, err
	}
	return r.Reader.Read(p)
}

// unreadable is a file that a step has kept from its own user. In a container, root would read it.
type unreadable struct{ path string }

func (u *unreadable) Error() string { return "cannot read " + u.path + ": permission denied" }

// inWorkspace calls use with the name for a container's path, and words its error as BuildKit would.
func (h *hostFolder) inWorkspace(ctx context.Context, path string, use func(name string) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// Unlike hostName, this takes names that are not UTF-8.
	name := filepath.FromSlash(strings.TrimPrefix(path, "/"))
	err := fs.ErrNotExist
	if info, statErr := h.root.Lstat(hostWorkspace); statErr == nil && info.IsDir() {
		err = use(name)
	}
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return errors.New(path + ": " + notFound)
	case errors.Is(err, fs.ErrPermission):
		return &unreadable{path}
	}
	return err
}

func (h *hostFolder) ReadDir(ctx context.Context, request gateway.ReadDirRequest) (children []*types.Stat, err error) {
	err = h.inWorkspace(ctx, request.Path, func(name string) error {
		// Opening a pipe would wait for ever.
		folder, err := h.root.OpenRoot(name + string(filepath.Separator) + ".")
		if err != nil {
			return err
		}
		defer folder.Close()
		entries, err := fs.ReadDir(folder.FS(), ".")
		for _, entry := range entries {
			child, err := describe(folder, entry.Name())
			if err != nil {
				return err
			}
			children = append(children, child)
		}
		return err
	})
	return children, err
}

func (h *hostFolder) StatFile(ctx context.Context, request gateway.StatRequest) (stat *types.Stat, err error) {
	err = h.inWorkspace(ctx, request.Path, func(name string) (err error) {
		stat, err = describe(h.root, name)
		return err
	})
	return stat, err
}

// ReadFile needs a range.
func (h *hostFolder) ReadFile(ctx context.Context, request gateway.ReadRequest) (data []byte, err error) {
	err = h.inWorkspace(ctx, request.Filename, func(name string) error {
		file, err := h.root.Open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		data = make([]byte, request.Range.Length)
		_, err = file.ReadAt(data, int64(request.Range.Offset))
		return err
	})
	return data, err
}

func describe(root *os.Root, name string) (*types.Stat, error) {
	info, err := root.Lstat(name)
	if err != nil {
		return nil, err
	}
	mode := info.Mode()
	link := ""
	// Windows has no modes, and Go says there that anyone may write.
	if runtime.GOOS == "windows" {
		mode &^= 0o022
	}
	if mode.Type() == fs.ModeSymlink {
		link, err = root.Readlink(name)
	}
	return &types.Stat{Path: info.Name(), Mode: uint32(mode), Size: info.Size(), Linkname: filepath.ToSlash(link)}, err
}
