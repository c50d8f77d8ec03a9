// Package cachemount keeps the daemon's cache mounts "sound": free of half-written files and of secrets. It prepares a
// step's cache mounts before the step starts, and afterwards decides which of the step's writes they keep: nothing of a
// step that was cut off (killed, cancelled or out of time), or that wrote a secret there.
package cachemount

import (
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/moby/locker"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/daemon"
)

// Manager knows the volumes of one daemon, and the steps that are using each. It is safe for concurrent use.
type Manager struct {
	// index is a folder with a link to each volume that a step has used since the daemon started.
	//
	// A search of BuildKit's snapshots could not replace the index. A step can make its own files look like a volume
	// whose data is a link, and rolling that back would delete files of the machine.
	index string
	// volumeLocks orders the steps that enter or leave one volume at the same time.
	volumeLocks *locker.Locker

	mu sync.Mutex
	// writers holds the running steps of each volume, by the volume's folder.
	writers map[string][]*writer
}

// NewManager returns the manager of a daemon's cache mounts.
func NewManager(files daemon.Files) *Manager {
	return &Manager{
		// The index lies inside BuildKit's state, so that both are dropped together. Until then, BuildKit gives the
		// path of a volume to no other snapshot.
		index:       filepath.Join(files.BuildKit(), "ingot-volumes"),
		volumeLocks: locker.New(),
		writers:     map[string][]*writer{},
	}
}

// Recover rolls back the writes of the steps that died with an earlier daemon. It must be called before the first
// step. Each volume is also rolled back at its next use, but until then it might keep such a step's secret.
func (m *Manager) Recover() {
	entries, _ := os.ReadDir(m.index)
	for _, entry := range entries {
		link := filepath.Join(m.index, entry.Name())
		if _, err := m.volumeAt(link).rollBack(); err != nil {
			slog.Warn("cannot mend a cache mount", "error", err)
			continue
		}
		_ = os.Remove(link)
	}
}

func (m *Manager) volumeAt(dir string) volume {
	return volume{dir: dir, manager: m}
}

// addToIndex lets a later daemon's Recover find the volumes. It must be called before a step starts with them.
func (m *Manager) addToIndex(mounts []Mount) error {
	if err := os.MkdirAll(m.index, 0o700); err != nil {
		return err
	}
	for _, mount := range mounts {
		link := filepath.Join(m.index, digest.FromString(mount.Volume).Encoded())
		if err := os.Symlink(mount.Volume, link); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	return nil
}

// lockVolumes locks the volumes of the mounts. It takes the locks in one order, so that two steps cannot deadlock.
func (m *Manager) lockVolumes(mounts []Mount) (unlock func()) {
	var dirs []string
	for _, mount := range mounts {
		dirs = append(dirs, mount.Volume)
	}
	slices.Sort(dirs)
	for _, dir := range dirs {
		m.volumeLocks.Lock(dir)
	}
	return func() {
		for _, dir := range dirs {
			_ = m.volumeLocks.Unlock(dir)
		}
	}
}

// writersOf returns the running steps of the volume in a folder.
func (m *Manager) writersOf(dir string) []*writer {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.writers[dir])
}

func (m *Manager) addWriter(entering *writer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	dir := entering.volume.dir
	m.writers[dir] = append(m.writers[dir], entering)
}

func (m *Manager) removeWriter(leaving *writer) {
	m.mu.Lock()
	defer m.mu.Unlock()
	dir := leaving.volume.dir
	m.writers[dir] = slices.DeleteFunc(m.writers[dir], func(other *writer) bool { return other == leaving })
	if len(m.writers[dir]) == 0 {
		delete(m.writers, dir)
	}
}
