package storage

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/server/background"
	"github.com/ingot-ci/ingot/internal/system"
)

const (
	// minFree is the free space below which a disk counts as full.
	minFree = 2 << 20
	// reserveSize is the size of the reserve, a placeholder file that is deleted when the disk fills up and so frees
	// space for SQLite, so that leases, webhooks and cancellations are still stored on a full disk. It is less than
	// minFree, so that a disk does not seem to have space once the file is gone.
	reserveSize = minFree / 2
	// failureLife is how long a failed write counts as a shortage after the time at which it was to be tried again.
	failureLife = 3 * time.Second
)

// Monitor watches the disks of one replica. It is safe for concurrent use.
type Monitor struct {
	location Location

	mu sync.Mutex
	// failedUntil holds the time until which each kind of failed write counts. Free space alone would not reveal such
	// failures: a file that is too large is removed again, and neither a quota nor another machine's disk shows in the
	// free space.
	failedUntil map[Shortage]time.Time
}

// NewMonitor returns the Monitor of a location.
func NewMonitor(location Location) *Monitor {
	return &Monitor{location: location, failedUntil: map[Shortage]time.Time{}}
}

// isFull reports whether a folder's disk is full. It is false for a folder that is not there yet, which will be
// on the disk of its parent.
func isFull(dir string) bool {
	free, err := system.FreeSpace(dir)
	return err == nil && free < minFree
}

// measure says which folders have a full disk at this moment.
func (m *Monitor) measure() Shortage {
	if isFull(m.location.Path()) {
		return "the server's disk is full"
	}
	var full []string
	for _, folder := range []string{BlobsFolder, EvidenceFolder, MirrorsFolder, ScratchFolder, SourcesFolder} {
		if isFull(m.location.Path(folder)) {
			full = append(full, folder)
		}
	}
	if len(full) == 0 {
		return ""
	}
	return Shortage("the server's disk is full for its " + strings.Join(full, " and "))
}

// IsFull reports whether any of the server's folders has a full disk at this moment.
func (m *Monitor) IsFull() bool { return m.measure() != "" }

// RequireSpace returns a refusal while a disk is full. An earlier write that has failed is no reason to refuse,
// as a smaller one may fit.
func (m *Monitor) RequireSpace() error {
	if shortage := m.measure(); shortage != "" {
		return api.DiskFull(string(shortage))
	}
	return nil
}

// NoteFailure remembers an error if it is caused by a lack of space. retryAfter is the pause before the next try.
func (m *Monitor) NoteFailure(err error, retryAfter time.Duration) {
	shortage := ShortageIn(err)
	if shortage == "" {
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	until := time.Now().Add(retryAfter + failureLife)
	if until.After(m.failedUntil[shortage]) {
		m.failedUntil[shortage] = until
	}
}

func (m *Monitor) hasFailed(shortage Shortage) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return time.Now().Before(m.failedUntil[shortage])
}

// Shortage says what the server has no space for, by its free space and by the writes that have lately failed.
func (m *Monitor) Shortage() Shortage {
	if shortage := m.measure(); shortage != "" {
		return shortage
	}
	for _, shortage := range []Shortage{DatabaseShortage, DiskShortage, RegistryShortage} {
		if m.hasFailed(shortage) {
			return shortage
		}
	}
	return ""
}

// IsSQLiteFull reports whether the database is a file on a full disk.
func (m *Monitor) IsSQLiteFull() bool { return m.location.usesSQLite() && isFull(m.location.Path()) }

// IsDatabaseFull reports whether an agent may be unable to renew its lease for lack of space.
func (m *Monitor) IsDatabaseFull() bool { return m.IsSQLiteFull() || m.hasFailed(DatabaseShortage) }

// Probe writes a small file, which also finds a quota that is used up and a disk that is out of inodes.
func (m *Monitor) Probe() {
	file := m.location.Path("probe")
	err := os.WriteFile(file, []byte("probe"), 0o600)
	m.NoteFailure(err, 0)
	_ = os.Remove(file)
}

// BlameDisk marks a program's error as a lack of space if a disk is full. Git does not always name that cause.
func (m *Monitor) BlameDisk(err error) error {
	if err == nil || !m.IsFull() {
		return err
	}
	return fmt.Errorf("%w: %s", syscall.ENOSPC, err.Error())
}

// AdjustReserve deletes the reserve file (see reserveSize) when the disk is full, and writes the file again once there
// is plenty of space.
func (m *Monitor) AdjustReserve() {
	reserve := m.location.Path("reserve")
	free, err := system.FreeSpace(m.location.Path())
	if err != nil || !m.location.usesSQLite() {
		return
	}
	if free < reserveSize {
		_ = os.Remove(reserve)
		return
	}
	if _, err := os.Stat(reserve); err == nil || free < 2*minFree {
		return
	}

	// A file system that compresses would reserve no space for a file of zeros.
	content := make([]byte, reserveSize)
	_, _ = rand.Read(content)
	if err := os.WriteFile(reserve, content, 0o600); err != nil {
		_ = os.Remove(reserve)
	}
}

// Watch adjusts the reserve, and logs when space runs out and when it is back, until the context ends.
// On a full disk it keeps SQLite's log from growing.
func (m *Monitor) Watch(ctx context.Context, repeater *background.Repeater, db *database.DB, log *slog.Logger) {
	var logged Shortage
	repeater.Every(ctx, time.Second, nil, "write the database back", func() error {
		m.AdjustReserve()
		shortage := m.Shortage()
		switch shortage {
		case logged:
		case "":
			log.Info("the server has room again")
		default:
			log.Error(string(shortage), "folder", m.location.Path())
		}
		logged = shortage

		if !m.IsSQLiteFull() {
			return nil
		}
		return db.Checkpoint(ctx)
	})
}
