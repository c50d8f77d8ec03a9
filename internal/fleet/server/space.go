package server

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/system"
)

// A server that is out of space starts no run, stores no blob and no log, and says so to all who ask. What is under
// way waits until there is room again.

const (
	// minFree is the free space below which a disk counts as full.
	minFree = 2 << 20
	// reserveSize is what a file holds back for SQLite, so that leases, webhooks and cancellations are still stored
	// on a full disk. It is less than minFree, so that a disk does not seem to have room once the file is gone.
	reserveSize = minFree / 2
	// failureLife is how long a failed write counts after it was to be tried again.
	failureLife = 3 * time.Second
)

// shortage says what the server has no room for. Anyone may read it, so it names no path.
type shortage string

const (
	shortOfFiles    shortage = "the server's disk is too full for what it has to store"
	shortOfDatabase shortage = "the disk of the server's database is full"
	shortOfRegistry shortage = "the registry for the server's blobs is full or away"
)

// errShelf marks a blob that the server's registry has not taken.
var errShelf = errors.New("the registry has not taken a blob")

// space watches the disks of one replica. It is safe for concurrent use.
type space struct {
	storage Storage

	mu sync.Mutex
	// failures holds the time until which each kind of failed write counts. Free space alone would not tell of these:
	// a file that is too large is removed again, and neither a quota nor another machine's disk shows in it.
	failures map[shortage]time.Time
}

func newSpace(storage Storage) *space {
	return &space{storage: storage, failures: map[shortage]time.Time{}}
}

// isFull is false for a folder that is not there yet, as that will be on the disk of the one above it.
func isFull(dir string) bool {
	free, err := system.FreeSpace(dir)
	return err == nil && free < minFree
}

// measure returns what has a full disk at this moment, or "". Each folder may be a mount of its own.
func (s *space) measure() shortage {
	if isFull(s.storage.path()) {
		return "the server's disk is full"
	}
	var full []string
	for _, folder := range []string{"blobs", "evidence", "mirrors", "scratch", "sources"} {
		if isFull(s.storage.path(folder)) {
			full = append(full, folder)
		}
	}
	if len(full) == 0 {
		return ""
	}
	return shortage("the server's disk is full for its " + strings.Join(full, " and "))
}

// require returns a refusal while a disk is full. A write that has failed is no reason, as a smaller one may fit.
func (s *space) require() error {
	if full := s.measure(); full != "" {
		return api.DiskFull(string(full))
	}
	return nil
}

// shortageIn returns what an error shows to be lacking, or "". It does not go by the error's text, which may
// be an agent's, or have a stranger's words in it.
func shortageIn(err error) shortage {
	switch {
	case database.IsFull(err):
		return shortOfDatabase
	case errors.Is(err, syscall.ENOSPC), errors.Is(err, syscall.EDQUOT):
		return shortOfFiles
	case errors.Is(err, errShelf):
		return shortOfRegistry
	}
	return ""
}

func isOutOfSpace(err error) bool { return shortageIn(err) != "" || api.IsDiskFull(err) }

// note remembers an error if it is for lack of room. The write is tried again after the pause.
func (s *space) note(err error, pause time.Duration) {
	lacking := shortageIn(err)
	if lacking == "" {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	until := time.Now().Add(pause + failureLife)
	if until.After(s.failures[lacking]) {
		s.failures[lacking] = until
	}
}

func (s *space) hasFailed(kind shortage) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return time.Now().Before(s.failures[kind])
}

// trouble says what the server has no room for, or is empty.
func (s *space) trouble() string {
	if full := s.measure(); full != "" {
		return string(full)
	}
	for _, kind := range []shortage{shortOfDatabase, shortOfFiles, shortOfRegistry} {
		if s.hasFailed(kind) {
			return string(kind)
		}
	}
	return ""
}

// isSQLiteFull reports whether the database is a file on a full disk.
func (s *space) isSQLiteFull() bool { return s.storage.Database == "" && isFull(s.storage.path()) }

// isDatabaseFull reports whether an agent may be unable to renew its lease for lack of room.
func (s *space) isDatabaseFull() bool { return s.isSQLiteFull() || s.hasFailed(shortOfDatabase) }

// probe writes a file, which also finds a quota that is used up and a disk that is out of inodes.
func (s *space) probe() {
	path := s.storage.path("probe")
	s.note(os.WriteFile(path, []byte("probe"), 0o600), 0)
	_ = os.Remove(path)
}

// tendReserve gives the reserve up when the disk is full, and sets it aside again once there is plenty of room.
func (s *space) tendReserve() {
	path := s.storage.path("reserve")
	free, err := system.FreeSpace(s.storage.path())
	if err != nil || s.storage.Database != "" {
		return
	}
	if free < reserveSize {
		_ = os.Remove(path)
		return
	}
	if _, err := os.Stat(path); err == nil || free < 2*minFree {
		return
	}
	// A file system that compresses would hold back nothing for zeros.
	content := make([]byte, reserveSize)
	_, _ = rand.Read(content)
	if os.WriteFile(path, content, 0o600) != nil {
		_ = os.Remove(path)
	}
}

// watchSpace tends the reserve, and writes into the log when room runs out and when it is back.
func (s *Server) watchSpace(ctx context.Context) {
	said := ""
	s.every(ctx, time.Second, nil, "write the database back", func() error {
		s.space.tendReserve()
		trouble := s.space.trouble()
		if trouble != said && trouble != "" {
			s.Log.Error(trouble, "folder", s.path())
		} else if trouble != said {
			s.Log.Info("the server has room again")
		}
		said = trouble
		if !s.space.isSQLiteFull() {
			return nil
		}
		return s.db.Checkpoint(ctx)
	})
}

// blameDisk marks the failure of a program that has left a disk full. Git does not always say that this was the cause.
func (s *space) blameDisk(err error) error {
	if err == nil || s.measure() == "" {
		return err
	}
	return fmt.Errorf("%w: %s", syscall.ENOSPC, err.Error())
}

// checkSpace abandons the run if an error is for lack of room, so that it goes on once there is some.
func (c *coordinator) checkSpace(err error) error {
	if isOutOfSpace(err) {
		c.abandon(err)
	}
	return err
}
