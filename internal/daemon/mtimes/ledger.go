package mtimes

import (
	"bufio"
	"crypto/rand"
	"encoding/gob"
	"io"
	"os"
	"regexp"
	"time"

	"github.com/ingot-ci/ingot/internal/system/atomicfile"
)

const (
	ledgerVersion = 2
	// retention is how long a ledger remembers a file that has been in no step's workspace.
	retention = 30 * 24 * time.Hour
	// maxGenerated is the most files of earlier steps that a changed recipe moves forward. If there are more, they
	// are probably installed dependencies, and an overlay would take seconds to copy them all to its upper layer.
	maxGenerated = 2000
)

// buildScript matches the paths of makefiles and shell scripts. Those say how outputs are made, but make does not
// count them among any output's prerequisites.
var buildScript = regexp.MustCompile(`/(GNUmakefile|[Mm]akefile)$|\.(mk|sh|bash)$`)

// thisProcess distinguishes this daemon from earlier ones in ledger.Process.
var thisProcess = rand.Text()

// stepSet is a set of steps, with one bit for each. Two steps may share a bit, which costs at worst a rebuild.
type stepSet uint64

// ledger records what the steps that used one cache mount had in their workspaces. From that it derives each file's
// floor: the earliest mtime at which the file is newer than every output in the mount that was made without its
// present content.
//
// A ledger is stored with gob, so the names of its fields, and of those of record and stat, must not change.
type ledger struct {
	Version int
	// Horizon is the time up to which the mount may hold outputs of files that the ledger does not know. It is the
	// floor of each file that is new to the ledger.
	Horizon instant
	// Steps holds all steps that have used the mount.
	Steps stepSet
	// Recipes holds the recipe with which each step last ran, by the step's name.
	Recipes map[string]string
	// Variables is that of the latest step.
	Variables string
	// Outdated is when a recipe or the variables last changed. It is the floor of all source files.
	Outdated instant
	// Files holds a record of each file, by its path in the workspace.
	Files map[string]*record
	// Running counts the steps whose end is not recorded yet, and Process names the daemon that runs them. If that
	// is an earlier daemon, it was killed, and nobody knows what the steps did.
	Running int
	Process string
}

// record is what a ledger knows of one path.
type record struct {
	// Stat and Sum describe the file at the start of the last step whose workspace contained it.
	Stat stat
	Sum  checksum
	// Floor is later than every output that was made from other content.
	Floor instant
	// Left is when the file was first missing from a step's workspace, or 0 if the latest step's workspace contained
	// it.
	Left instant
	// MissedBy holds the steps that lacked the file when they last ran.
	MissedBy stepSet
	// Delivered is true for source and artifacts, and false for a file that a step has written.
	Delivered bool
	// Written describes the file after a later step has written it, and WrittenAt is when that step began. Both are
	// zero if no step has written the file since.
	Written   stat
	WrittenAt instant
}

// hasOtherContent reports whether the record knows the file's earlier content, and that differs from the present.
func (r *record) hasOtherContent(current *file) bool {
	return r.Sum != checksum{} && r.Sum != current.sum
}

// isUnwrittenSource reports whether the file is source that no step has written. Such a file has lost its fixed mtime
// if it was moved forward for an earlier step of the job.
func (r *record) isUnwrittenSource() bool { return r.Delivered && r.WrittenAt == 0 }

func newLedger() *ledger {
	return &ledger{Version: ledgerVersion, Files: map[string]*record{}, Recipes: map[string]string{}}
}

// readLedger returns a mount's ledger. If that is missing or cannot be trusted, it returns a new one, for which all
// that the mount holds is outdated.
func readLedger(mount Mount, now instant) *ledger {
	if stored := readTrustedLedger(mount.Ledger); stored != nil {
		return stored
	}
	fresh := newLedger()
	content, err := os.ReadDir(mount.Data)
	if err != nil || len(content) > 0 {
		fresh.Horizon = now
	}
	return fresh
}

// readTrustedLedger returns nil for a ledger that is missing, damaged, of another version, or left by a daemon that
// was killed during a step.
func readTrustedLedger(path string) *ledger {
	content, err := os.Open(path)
	if err != nil {
		return nil
	}
	defer content.Close()
	stored := newLedger()
	if err := gob.NewDecoder(bufio.NewReader(content)).Decode(stored); err != nil {
		return nil
	}
	wasCutOff := stored.Running != 0 && stored.Process != thisProcess
	if stored.Version != ledgerVersion || wasCutOff {
		return nil
	}
	return stored
}

func (l *ledger) write(mount Mount) error {
	// A ledger that a power cut has damaged costs only a rebuild.
	target := atomicfile.File{Path: mount.Ledger, Mode: 0o666, NoSync: true}
	return target.Write(func(content io.Writer) error { return gob.NewEncoder(content).Encode(l) })
}

// recordOf returns the record of a path. For an unknown path it adds one, which all earlier steps have lacked.
func (l *ledger) recordOf(name string, sum checksum) *record {
	known := l.Files[name]
	if known == nil {
		known = &record{Floor: l.Horizon, MissedBy: l.Steps, Sum: sum}
		l.Files[name] = known
	}
	return known
}

// beginStep records that a step is about to see the files, and raises each file's floor to what this mount demands.
func (l *ledger) beginStep(files workspaceFiles, step Step, now instant) {
	bit := step.bit()
	outdatesAllSource := l.hasHiddenChange(files, step)
	l.recordRecipe(files, step, now)

	for name, current := range files {
		known := l.recordOf(name, current.sum)
		floor := known.floorFor(current, now)
		// A source file that is new to this step must outdate what the step has made without it.
		isNewToStep := known.MissedBy&bit != 0
		if current.isDelivered() && (outdatesAllSource || isNewToStep) {
			floor = now
		}
		isSource := current.isDelivered() || known.isUnwrittenSource()
		*known = record{
			Stat:      current.stat,
			Sum:       current.sum,
			Floor:     floor,
			MissedBy:  known.MissedBy &^ bit,
			Delivered: isSource,
		}

		current.floor = max(current.floor, floor)
		if isSource {
			current.floor = max(current.floor, l.Outdated)
		}
	}

	l.recordMissing(files, bit, now)
	l.Steps |= bit
	l.Running++
	l.Process = thisProcess
}

// floorFor returns the floor that a file's own content demands.
func (r *record) floorFor(current *file, now instant) instant {
	wasWritten := r.WrittenAt != 0
	isAsWritten := wasWritten && r.Written == current.stat
	switch {
	case isAsWritten && r.hasOtherContent(current):
		// The step that wrote the file gave it a fresh mtime, unless it unpacked the file from an archive.
		return max(r.Floor, r.WrittenAt)
	case isAsWritten:
		return r.Floor
	case wasWritten || r.Sum != current.sum:
		return now
	}
	return r.Floor
}

// recordMissing records which known files the step lacks, and forgets those that have been in no step's workspace for a
// long time.
func (l *ledger) recordMissing(files workspaceFiles, step stepSet, now instant) {
	for name, known := range l.Files {
		if files[name] != nil {
			continue
		}
		known.MissedBy |= step
		if known.Left == 0 {
			known.Left = now
		}
		if now-known.Left > retention.Nanoseconds() {
			l.Horizon = max(l.Horizon, known.Left)
			delete(l.Files, name)
		}
	}
}

// recordRecipe records how the step builds, and outdates the outputs that were made with another image, script or
// variable.
func (l *ledger) recordRecipe(files workspaceFiles, step Step, now instant) {
	lastRecipe, ranBefore := l.Recipes[step.Name]
	recipeChanged := ranBefore && lastRecipe != step.Recipe
	variablesChanged := len(l.Recipes) > 0 && l.Variables != step.Variables
	if recipeChanged || variablesChanged {
		l.Outdated = now
	}
	l.Recipes[step.Name] = step.Recipe
	l.Variables = step.Variables
	if !recipeChanged {
		return
	}

	// Outdating the source is not enough: an output may depend on nothing but what a reused step has generated.
	var generated []*file
	for _, current := range files {
		if !current.isDelivered() {
			generated = append(generated, current)
		}
	}
	if len(generated) > maxGenerated {
		return
	}
	for _, current := range generated {
		current.floor = now
	}
}

// hasHiddenChange reports whether there is a change that no single file's mtime can show to a build tool: a source
// file that is gone, a link that points elsewhere, or an edit of a build script.
func (l *ledger) hasHiddenChange(files workspaceFiles, step Step) bool {
	_, ranBefore := l.Recipes[step.Name]
	bit := step.bit()
	for name, known := range l.Files {
		current := files[name]
		if current == nil {
			stepHadFile := ranBefore && known.MissedBy&bit == 0
			if stepHadFile && known.Delivered {
				return true
			}
			continue
		}
		if !known.hasOtherContent(current) {
			continue
		}
		if current.isLink || (current.isDelivered() && buildScript.MatchString(name)) {
			return true
		}
	}
	return false
}

// endStep records the files that a step has written, as the step may also have built from those.
func (l *ledger) endStep(written map[string]stat, began instant) {
	for name, current := range written {
		known := l.recordOf(name, checksum{})
		known.Written = current
		known.WrittenAt = began
	}
	l.Running = max(0, l.Running-1)
}
