package isolation

import "testing"

func TestOnlyOrphansAreReaped(t *testing.T) {
	for stat, want := range map[string]bool{
		"42 (sh) Z 1 42 42":             true,
		"42 (runc:[1:CHILD]) Z 1 1 1":   true,
		"42 (a) S 9 9 9 (b) Z 1 42 42":  true,
		"42 (runc) Z 1 1 1":             false,
		"42 (sh) S 1 42 42":             false,
		"42 (sh) Z 7 42 42":             false,
		"42 (a) Z 1 42 42 (b) S 1 42 1": false,
		"":                              false,
	} {
		pid, got := deadOrphan([]byte(stat))
		if got != want || got && pid != 42 {
			t.Errorf("%q gives %d, %t", stat, pid, got)
		}
	}
}
