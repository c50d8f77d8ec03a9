package history

import (
	"os"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/ingot-ci/ingot/internal/system/atomicfile"
)

// Order is the path of a file that lists the IDs of runs, one on a line, in the order in which the runs began.
// Sorting the IDs themselves would not do, as each starts with a reading of the clock, which may have been wrong.
type Order string

// places returns the position of each ID in the file, counted from 1. If the file is missing, no run has a
// position.
func (o Order) places() map[string]int {
	text, _ := os.ReadFile(string(o))
	places := map[string]int{}
	for i, id := range strings.Fields(string(text)) {
		places[id] = i + 1
	}
	return places
}

// Sort sorts IDs with the newest run first. Runs that the file does not list count as older than all that it lists.
func (o Order) Sort(ids []string) {
	places := o.places()
	slices.SortFunc(ids, func(a, b string) int {
		if places[a] != places[b] {
			return places[b] - places[a]
		}
		return strings.Compare(b, a)
	})
}

// Add makes a run the newest, unless the file lists it already.
func (o Order) Add(id string) error {
	return o.locked(func() error {
		if o.places()[id] != 0 {
			return nil
		}
		file, err := os.OpenFile(string(o), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
		if err != nil {
			return err
		}
		// The line break comes first, as a full disk may have cut the last line short.
		if _, err := file.WriteString("\n" + id); err != nil {
			_ = file.Close()
			return err
		}
		return file.Close()
	})
}

// Trim removes the runs that are gone from the file.
func (o Order) Trim(isGone func(id string) bool) error {
	return o.locked(func() error {
		text, err := os.ReadFile(string(o))
		if err != nil {
			return err
		}
		ids := slices.DeleteFunc(strings.Fields(string(text)), isGone)
		return atomicfile.WriteFile(string(o), []byte(strings.Join(ids, "\n")), 0o666)
	})
}

// locked calls change while it holds a lock that all processes share.
func (o Order) locked(change func() error) error {
	lock := flock.New(string(o) + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	return change()
}
