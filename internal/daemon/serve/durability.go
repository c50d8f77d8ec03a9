package serve

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"

	"github.com/containerd/containerd/v2/core/snapshots/storage"
	"github.com/google/renameio/v2"
	bolt "go.etcd.io/bbolt"

	"github.com/ingot-ci/ingot/internal/daemon"
)

// durability spares each step some thirty flushes of BuildKit's databases. While
// clients are attached, the databases are not flushed, and a mark holds the id
// of this boot. A later boot that finds the mark drops BuildKit's state, which
// is only a cache. A daemon that is killed loses nothing.
type durability struct {
	files daemon.Files
	// databases holds a way to run a write transaction in each.
	databases []func(func(*bolt.Tx) error) error

	mu      sync.Mutex
	clients int
	relaxed bool
}

func (d *durability) mark() string { return filepath.Join(d.files.Dir, "unflushed") }

func bootID() ([]byte, error) { return os.ReadFile("/proc/sys/kernel/random/boot_id") }

// recover comes before BuildKit's state is opened.
func (d *durability) recover() error {
	trash := filepath.Join(d.files.Dir, "trash")
	defer func() { go func() { _ = os.RemoveAll(trash) }() }()
	marked, err := os.ReadFile(d.mark())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if boot, _ := bootID(); err == nil && bytes.Equal(marked, boot) {
		d.relaxed = true
		return nil
	}
	slog.Warn("the machine stopped during a run, so cached steps and cache mounts are dropped")
	if err := os.RemoveAll(trash); err != nil {
		return err
	}
	if err := os.Rename(d.files.BuildKit(), trash); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Remove(d.mark())
}

func (d *durability) addSnapshots(ctx context.Context, snapshots *storage.MetaStore) {
	d.databases = append(d.databases, func(update func(*bolt.Tx) error) error {
		_, tx, err := snapshots.TransactionContext(context.WithoutCancel(ctx), true)
		if err != nil {
			return err
		}
		return errors.Join(update(tx.(*bolt.Tx)), tx.Commit())
	})
}

// setNoSync ends in a commit, which with flushing on writes out all before it.
func (d *durability) setNoSync(noSync bool) (err error) {
	for _, update := range d.databases {
		err = errors.Join(err, update(func(tx *bolt.Tx) error {
			tx.DB().NoSync = noSync
			return nil
		}))
	}
	return err
}

// enter is called for each client, and leave when it has gone.
func (d *durability) enter() {
	d.mu.Lock()
	defer d.mu.Unlock()
	// Where the mark cannot be written, the databases go on flushing.
	d.clients++
	if !d.relaxed && d.writeMark() == nil {
		d.relaxed, _ = true, d.setNoSync(true)
	}
}

func (d *durability) writeMark() error {
	boot, err := bootID()
	if err != nil {
		return err
	}
	if err := renameio.WriteFile(d.mark(), boot, 0o600, renameio.WithTempDir(d.files.Dir)); err != nil {
		return err
	}
	folder, err := os.Open(d.files.Dir)
	if err != nil {
		return err
	}
	return errors.Join(folder.Sync(), folder.Close())
}

func (d *durability) leave() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.clients--
}

func (d *durability) idle() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.clients == 0
}

// settle flushes the databases. Unless it is final, it does so only without clients.
func (d *durability) settle(final bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.relaxed && (d.clients == 0 || final) {
		d.relaxed = false
		if d.setNoSync(false) == nil {
			_ = os.Remove(d.mark())
		}
	}
}
