package history

import (
	"os"
	"slices"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/job"
)

func save(t *testing.T, h History, at time.Time) string {
	t.Helper()
	id := NewID(at)
	if err := h.Save(Record{ID: id, Status: job.Passed}); err != nil {
		t.Fatal(err)
	}
	return id
}

func TestRunsAreInTheOrderInWhichTheyCame(t *testing.T) {
	h := Open(t.TempDir(), "project", func(string) bool { return false })
	// This record stands for one of an earlier release, which wrote no file of the order.
	released := save(t, h, time.Now().AddDate(20, 0, 0))
	if err := os.Remove(string(h.order())); err != nil {
		t.Fatal(err)
	}
	ahead := save(t, h, time.Now().AddDate(10, 0, 0))
	right := save(t, h, time.Now())
	behind := save(t, h, time.Now().AddDate(-50, 0, 0))
	if err := h.Save(Record{ID: ahead, Status: job.Failed}); err != nil {
		t.Fatal(err)
	}

	ids, _ := h.ids()
	if !slices.Equal(ids, []string{behind, right, ahead, released}) {
		t.Errorf("the order is %q", ids)
	}
}

func TestRecordsFromTheFutureDoNotPushOutLaterOnes(t *testing.T) {
	h := Open(t.TempDir(), "project", func(string) bool { return false })
	first := save(t, h, time.Now().AddDate(20, 0, 0))
	for range maxRecords - 1 {
		save(t, h, time.Now().AddDate(10, 0, 0))
	}
	last := save(t, h, time.Now())
	ids, _ := h.ids()
	if len(ids) != maxRecords || ids[0] != last || slices.Contains(ids, first) {
		t.Errorf("%d records are kept, from %s to %s", len(ids), ids[len(ids)-1], ids[0])
	}
	if listed := len(h.order().places()); listed != maxRecords {
		t.Errorf("the order lists %d runs", listed)
	}
}

func FuzzNewIDAfter(f *testing.F) {
	f.Add("20991231-235959-999zzzzz")
	f.Add("0-20991231-235959-999zzzzz")
	f.Fuzz(func(t *testing.T, other string) {
		first := NewIDAfter(time.Now(), other)
		second := NewIDAfter(time.Unix(0, 0), first)
		// After the year 9999 an ID grows by a digit, and sorts before the others.
		hasUsualLength := len(second) == len(NewID(time.Now()))
		if !IsID(first) || (second <= first && hasUsualLength) {
			t.Errorf("%s follows %s", second, first)
		}
	})
}
