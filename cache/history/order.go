package history

import (
	"os"
	"slices"
	"strings"

	"github.com/gofrs/flock"

	"github.com/ingot-ci/ingot/internal/system/atomicfile"
)

// Order is the path of a file that lists the IDs of runs in the order in which they came, one on a line.
// An ID starts with what the clock said, which may have been wrong, so IDs are not sorted by their text.
type Order string

// places returns the line of each ID, counted from 1. Without the file, no run has a place.
func (o Order) places() map[string]int {
	text, _ := os.ReadFile(string(o))
	places := map[string]int{}
	for i, id := range strings.Fields(string(text)) {
		places[id] = i + 1
	}
	return places
}

// Sort puts the newest run first. Runs that have no place are older than all that have one.
func (o Order) Sort(ids []string) {
	places := o.places()
	slices.SortFunc(ids, func(a, b string) int {
		if places[a] != places[b] {
			return places[b] - places[a]
		}
		return strings.Compare(b, a)
	})
}

// Add makes a run the newest, unless it has a place.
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

// Trim forgets the runs that are gone.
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

func (o Order) locked(change func() error) error {
	lock := flock.New(string(o) + ".lock")
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	return change()
}
