package mtimes

import (
	"bufio"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"maps"
	"os"
	"time"
)

const (
	ledgerVersion = 1
	// memory is how long a ledger remembers a file that no step has had.
	memory = 30 * 24 * time.Hour
)

// instant is a time in nanoseconds since 1970.
type instant = int64

// stepSet is a set of steps with one bit for each. Two steps may share a bit,
// which costs at worst a rebuild.
type stepSet uint64

// ledger is what the steps that used one cache mount had in their workspaces.
type ledger struct {
	Version int
	// Horizon is the time up to which the mount may hold outputs of files that
	// the ledger does not know.
	Horizon instant
	Steps   stepSet
	Files   map[string]*record
}

type record struct {
	Stat stat
	Sum  [sha256.Size]byte
	// Floor is later than every output that was made from other content.
	Floor instant
	// Left is when a step first lacked the file, or 0 if the last step had it.
	Left instant
	// MissedBy holds the steps that lacked the file when they last ran.
	MissedBy stepSet
}

// readLedger trusts nothing in a mount whose ledger is missing or damaged.
func readLedger(m Mount, now instant) *ledger {
	if file, err := os.Open(m.Ledger); err == nil {
		defer file.Close()
		l := &ledger{Files: map[string]*record{}}
		if gob.NewDecoder(bufio.NewReader(file)).Decode(l) == nil && l.Version == ledgerVersion {
			return l
		}
	}
	l := &ledger{Version: ledgerVersion, Files: map[string]*record{}}
	if content, err := os.ReadDir(m.Data); err != nil || len(content) > 0 {
		l.Horizon = now
	}
	return l
}

func (l *ledger) write(m Mount) error {
	file, err := os.Create(m.Ledger + ".new")
	if err != nil {
		return err
	}
	if err := errors.Join(gob.NewEncoder(file).Encode(l), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), m.Ledger)
}

// present records that a step is about to see these files, and raises the
// floor of each to what this mount demands.
func (l *ledger) present(files map[string]*file, step stepSet, now instant) {
	// A link that points elsewhere changes the files behind it, whichever they are.
	relinked := false
	for name, f := range files {
		if known := l.Files[name]; known != nil && f.isLink && known.Sum != f.sum {
			relinked = true
		}
	}
	for name, f := range files {
		r := l.Files[name]
		switch {
		case r == nil:
			r = &record{Floor: l.Horizon, MissedBy: l.Steps}
			l.Files[name] = r
		case r.Sum != f.sum && r.Left != 0:
			// A step that has just made the file anew is past this already.
			r.Floor = max(r.Floor, r.Left)
		case r.Sum != f.sum:
			r.Floor = now
		}
		// A source file that is new to this step must outdate what was made without it.
		if f.delivered() && (relinked || r.MissedBy&step != 0) {
			r.Floor = now
		}
		r.Stat, r.Sum, r.Left = f.stat, f.sum, 0
		r.MissedBy &^= step
		f.floor = max(f.floor, r.Floor)
	}
	maps.DeleteFunc(l.Files, func(name string, r *record) bool {
		if files[name] != nil {
			return false
		}
		if r.MissedBy |= step; r.Left == 0 {
			r.Left = now
		}
		forget := now-r.Left > memory.Nanoseconds()
		if forget {
			l.Horizon = max(l.Horizon, r.Left)
		}
		return forget
	})
	l.Steps |= step
}
