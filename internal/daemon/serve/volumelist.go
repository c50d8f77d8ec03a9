package serve

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/daemon"
)

// volumeList is a folder with a link to each volume that a step has used since the daemon started.
// A search of the snapshots could not take its place: a step can make its own files look like
// a volume whose data is a link, and mending that would delete files of the machine.
type volumeList string

// volumeListOf keeps the list inside BuildKit's state, so that both are dropped together.
// Until then, BuildKit gives the path of a volume to no other snapshot.
func volumeListOf(files daemon.Files) volumeList {
	return volumeList(filepath.Join(files.BuildKit(), "ingot-volumes"))
}

// add comes before a step starts with the volumes.
func (l volumeList) add(volumes []volume) error {
	if err := os.MkdirAll(string(l), 0o700); err != nil {
		return err
	}
	for _, v := range volumes {
		link := filepath.Join(string(l), digest.FromString(string(v)).Encoded())
		if err := os.Symlink(string(v), link); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// mendAll comes before the daemon's first step. Each volume is mended when it is next
// used in any case, but until then it might keep a secret of a step that died with a daemon.
func (l volumeList) mendAll() {
	entries, _ := os.ReadDir(string(l))
	for _, entry := range entries {
		link := filepath.Join(string(l), entry.Name())
		if _, err := volume(link).mend(); err != nil {
			slog.Warn("cannot mend a cache mount", "error", err)
			continue
		}
		_ = os.Remove(link)
	}
}
