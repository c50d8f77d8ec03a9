package cachemount

import (
	"slices"
	"strings"
	"testing"
)

const openFiles = `left
/proc/9/fd:
total 0
lr-x------ 1 root root 64 Jan  1 00:00 0 -> /obj/input
l-wx------ 1 root root 64 Jan  1 00:00 1 -> /obj/half written
l-wx------ 1 root root 64 Jan  1 00:00 2 -> pipe:[4711]
lrwx------ 1 root root 64 Jan  1 00:00 3 -> /obj/index.db
`

func TestOnlyOutputsAreUnfinished(t *testing.T) {
	got := parseLeftovers([]byte(openFiles))
	if !got.exist || !slices.Equal(got.writing, []string{"/obj/half written"}) {
		t.Errorf("got %+v", got)
	}
	if parseLeftovers(nil).exist {
		t.Error("a step that has listed nothing has left processes")
	}
}

func FuzzParseLeftovers(f *testing.F) {
	f.Add(openFiles)
	f.Fuzz(func(t *testing.T, listing string) {
		for _, path := range parseLeftovers([]byte(listing)).writing {
			if !strings.HasPrefix(path, "/") || !strings.Contains(listing, " -> "+path) {
				t.Errorf("%q is no path of the listing", path)
			}
		}
	})
}
