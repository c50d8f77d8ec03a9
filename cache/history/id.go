package history

import (
	"crypto/rand"
	"regexp"
	"strings"
	"time"
)

const (
	// idTimeLayout is the layout of the time with which an ID starts, except that an ID has a hyphen for the dot.
	idTimeLayout = "20060102-150405.000"
	// idRandomLength is how many random characters follow the time.
	idRandomLength = 5
)

var idPattern = regexp.MustCompile(`^[0-9a-z-]{1,64}$`)

// NewID returns a unique ID for a run, which starts with the time.
func NewID(now time.Time) string {
	stamp := strings.Replace(now.UTC().Format(idTimeLayout), ".", "-", 1)
	return stamp + strings.ToLower(rand.Text()[:idRandomLength])
}

// NewIDAfter returns an ID that sorts after the given IDs. If the clock is behind the time in one of them, the new ID
// has that time plus a millisecond.
func NewIDAfter(now time.Time, others ...string) string {
	for _, other := range others {
		created, ok := timeOf(other)
		next := created.Add(time.Millisecond)
		if ok && next.After(now) {
			now = next
		}
	}
	return NewID(now)
}

// timeOf returns the time with which an ID starts, or false if it starts with none.
func timeOf(id string) (time.Time, bool) {
	const dot = len("20060102-150405")
	if len(id) < len(idTimeLayout) {
		return time.Time{}, false
	}
	stamp := id[:dot] + "." + id[dot+1:len(idTimeLayout)]
	created, err := time.Parse(idTimeLayout, stamp)
	return created, err == nil
}

// IsID reports whether a run's ID that has come from elsewhere is safe to use as the name of a record's file.
func IsID(id string) bool { return idPattern.MatchString(id) }
