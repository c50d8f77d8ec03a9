package mtimes

import (
	"bufio"
	"crypto/rand"
	"crypto/sha256"
	"encoding/gob"
	"errors"
	"maps"
	"os"
	"regexp"
	"time"
)

const (
	ledgerVersion = 2
	// memory is how long a ledger remembers a file that no step has had.
	memory = 30 * 24 * time.Hour
	// maxGenerated is the most files of earlier steps that a changed recipe moves forward.
	// More are installed dependencies, and an overlay would take seconds to copy them all up.
	maxGenerated = 2000
)

// buildScript matches the paths of makefiles and shell scripts. They say how outputs
// are made, but make does not count them among any output's prerequisites.
var buildScript = regexp.MustCompile(`/(GNUmakefile|[Mm]akefile)$|\.(mk|sh|bash)$`)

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
	// Recipes holds the recipe with which each step last ran, and Variables is that of the latest step.
	Recipes   map[string]string
	Variables string
	// Outdated is the floor of all source files. It is later than every output that was made in another way.
	Outdated instant
	Files    map[string]*record
	// Running counts the steps whose end is not recorded yet. If they were
	// another Process's, it was killed, and nobody knows what they did.
	Running int
	Process string
}

var thisProcess = rand.Text()

type record struct {
	Stat stat
	Sum  [sha256.Size]byte
	// Floor is later than every output that was made from other content.
	Floor instant
	// Left is when a step first lacked the file, or 0 if the last step had it.
	Left instant
	// MissedBy holds the steps that lacked the file when they last ran.
	MissedBy  stepSet
	Delivered bool
	// Written is the file as a step has left it since, and WrittenAt when that step began.
	Written   stat
	WrittenAt instant
}

// readLedger trusts nothing in a mount whose ledger is missing or damaged.
func readLedger(m Mount, now instant) *ledger {
	fresh := func() *ledger {
		return &ledger{Version: ledgerVersion, Files: map[string]*record{}, Recipes: map[string]string{}}
	}
	if file, err := os.Open(m.Ledger); err == nil {
		defer file.Close()
		l := fresh()
		if gob.NewDecoder(bufio.NewReader(file)).Decode(l) == nil &&
			l.Version == ledgerVersion && (l.Running == 0 || l.Process == thisProcess) {
			return l
		}
	}
	l := fresh()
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
func (l *ledger) present(files map[string]*file, step Step, now instant) {
	bit := step.bit()
	outdatesAll := l.changesAll(files, step)
	l.noteRecipe(files, step, now)
	for name, f := range files {
		r := l.Files[name]
		if r == nil {
			r = &record{Floor: l.Horizon, MissedBy: l.Steps, Sum: f.sum}
			l.Files[name] = r
		}
		switch {
		case r.WrittenAt != 0 && r.Written == f.stat:
			// The step that wrote it gave it a fresh mtime, unless it unpacked the file.
			if r.Sum != f.sum && r.Sum != [sha256.Size]byte{} {
				r.Floor = max(r.Floor, r.WrittenAt)
			}
		case r.WrittenAt != 0 || r.Sum != f.sum:
			r.Floor = now
		}
		// A source file that is new to this step must outdate what was made without it.
		if f.delivered() && (outdatesAll || r.MissedBy&bit != 0) {
			r.Floor = now
		}
		// One that an earlier step of the job has moved forward is source still.
		*r = record{
			Stat:      f.stat,
			Sum:       f.sum,
			Floor:     r.Floor,
			MissedBy:  r.MissedBy &^ bit,
			Delivered: f.delivered() || r.Delivered && r.WrittenAt == 0,
		}
		f.floor = max(f.floor, r.Floor)
		if r.Delivered {
			f.floor = max(f.floor, l.Outdated)
		}
	}
	maps.DeleteFunc(l.Files, func(name string, r *record) bool {
		if files[name] != nil {
			return false
		}
		r.MissedBy |= bit
		if r.Left == 0 {
			r.Left = now
		}
		forget := now-r.Left > memory.Nanoseconds()
		if forget {
			l.Horizon = max(l.Horizon, r.Left)
		}
		return forget
	})
	l.Steps |= bit
	l.Running = l.Running + 1
	l.Process = thisProcess
}

// noteRecipe outdates the outputs that were made with another image, script or variable.
func (l *ledger) noteRecipe(files map[string]*file, step Step, now instant) {
	last, ranBefore := l.Recipes[step.Name]
	hasChanged := ranBefore && last != step.Recipe
	if hasChanged || len(l.Recipes) > 0 && l.Variables != step.Variables {
		l.Outdated = now
	}
	l.Recipes[step.Name] = step.Recipe
	l.Variables = step.Variables
	if !hasChanged {
		return
	}
	// An output may depend on nothing but what a reused step has generated.
	var generated []*file
	for _, f := range files {
		if !f.delivered() {
			generated = append(generated, f)
		}
	}
	if len(generated) <= maxGenerated {
		for _, f := range generated {
			f.floor = now
		}
	}
}

// changesAll finds the changes to files that no one file's mtime can show: a source
// file that is gone, a link that points elsewhere, and an edit of a build script.
func (l *ledger) changesAll(files map[string]*file, step Step) bool {
	_, ranBefore := l.Recipes[step.Name]
	for name, r := range l.Files {
		f := files[name]
		if f == nil {
			if ranBefore && r.Delivered && r.MissedBy&step.bit() == 0 {
				return true
			}
			continue
		}
		hasChanged := r.Sum != f.sum && r.Sum != [sha256.Size]byte{}
		if hasChanged && (f.isLink || f.delivered() && buildScript.MatchString(name)) {
			return true
		}
	}
	return false
}

// finish records the files that a step wrote, from which it may have built too.
func (l *ledger) finish(written map[string]stat, began instant) {
	for name, current := range written {
		r := l.Files[name]
		if r == nil {
			r = &record{Floor: l.Horizon, MissedBy: l.Steps}
			l.Files[name] = r
		}
		r.Written = current
		r.WrittenAt = began
	}
	l.Running = max(0, l.Running-1)
}
