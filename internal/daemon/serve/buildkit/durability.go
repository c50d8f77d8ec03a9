package buildkit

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
	bolt "go.etcd.io/bbolt"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/system/atomicfile"
)

// durability saves each step about thirty flushes of BuildKit's databases.
//
// While clients are attached, the databases are not flushed, and a marker file holds the id of the machine's present
// boot. A daemon that finds the marker of another boot drops BuildKit's state, which is only a cache. A daemon that
// is merely killed loses nothing, as the kernel still has its writes.
type durability struct {
	files     daemon.Files
	databases []transactor

	mu      sync.Mutex
	clients int
	// unflushed is true from when the marker is written until the databases are flushed.
	unflushed bool
}

// transactor runs a function in a write transaction of one database.
type transactor func(update func(*bolt.Tx) error) error

// snapshotTransactor returns the transactor for the database of a snapshotter.
func snapshotTransactor(ctx context.Context, database *storage.MetaStore) transactor {
	return func(update func(*bolt.Tx) error) error {
		_, tx, err := database.TransactionContext(ctx, true)
		if err != nil {
			return err
		}
		if err := update(tx.(*bolt.Tx)); err != nil {
			return errors.Join(err, tx.Rollback())
		}
		return tx.Commit()
	}
}

// addDatabase must be called before the first client attaches.
func (d *durability) addDatabase(database transactor) {
	d.databases = append(d.databases, database)
}

func (d *durability) markerPath() string {
	return filepath.Join(d.files.Dir, "unflushed")
}

func bootID() ([]byte, error) {
	return os.ReadFile("/proc/sys/kernel/random/boot_id")
}

// recover drops BuildKit's state if the machine has stopped while that was unflushed. It must be called before the
// state is opened.
func (d *durability) recover() error {
	// Deleting the state may take long, so it is moved aside and deleted in the background. That also finishes the
	// work of an earlier daemon.
	trash := filepath.Join(d.files.Dir, "trash")
	err := d.moveDamagedState(trash)
	go func() { _ = os.RemoveAll(trash) }()
	return err
}

func (d *durability) moveDamagedState(trash string) error {
	markedBoot, err := os.ReadFile(d.markerPath())
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	thisBoot, _ := bootID()
	if err == nil && bytes.Equal(markedBoot, thisBoot) {
		d.unflushed = true
		return nil
	}

	slog.Warn("the machine stopped during a run, so cached steps and cache mounts are dropped")
	if err := os.RemoveAll(trash); err != nil {
		return err
	}
	if err := os.Rename(d.files.BuildKit(), trash); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return os.Remove(d.markerPath())
}

// addClient counts a client, and turns flushing off.
func (d *durability) addClient() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.clients++
	if d.unflushed {
		return
	}
	if err := d.writeMarker(); err != nil {
		// Without the marker, the databases have to go on flushing.
		return
	}
	d.unflushed = true
	_ = d.setNoSync(true)
}

func (d *durability) removeClient() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.clients--
}

func (d *durability) isIdle() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.clients == 0
}

// writeMarker returns once the marker and its name are on the disk.
func (d *durability) writeMarker() error {
	boot, err := bootID()
	if err != nil {
		return err
	}
	if err := atomicfile.WriteFile(d.markerPath(), boot, 0o600); err != nil {
		return err
	}
	folder, err := os.Open(d.files.Dir)
	if err != nil {
		return err
	}
	defer folder.Close()
	return folder.Sync()
}

// setNoSync turns flushing off or on in each database. It does so in a transaction, whose commit writes out all
// earlier ones if flushing is now on.
func (d *durability) setNoSync(noSync bool) error {
	var errs []error
	for _, transact := range d.databases {
		errs = append(errs, transact(func(tx *bolt.Tx) error {
			tx.DB().NoSync = noSync
			return nil
		}))
	}
	return errors.Join(errs...)
}

// flush flushes the databases, turns flushing on again, and removes the marker.
func (d *durability) flush() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.flushLocked()
}

// flushIfIdle calls flush, unless a client is attached.
func (d *durability) flushIfIdle() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.clients == 0 {
		d.flushLocked()
	}
}

func (d *durability) flushLocked() {
	if !d.unflushed {
		return
	}
	d.unflushed = false
	if err := d.setNoSync(false); err == nil {
		_ = os.Remove(d.markerPath())
	}
}
