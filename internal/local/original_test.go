package local

import (
	"testing"

	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/local/revision"
	"github.com/ingot-ci/ingot/internal/source/gitrepo"
	"github.com/ingot-ci/ingot/internal/source/gittest"
)

func TestARebuildSeesTheChangesThatTheOriginalSaw(t *testing.T) {
	repo := gittest.NewRepo(t)
	base := repo.Commit("edited", "old", "kept", "old")
	source := evidence.Source{Commit: repo.Commit("edited", "new")}
	repo.Commit("kept", "edited after the original")
	recorded := revision.Recorded(gitrepo.Open(t.Context(), repo.Dir), source)

	for name, test := range map[string]struct {
		base, file string
		want       bool
	}{
		"a file that differs from the base": {base, "edited", true},
		"a file that does not":              {base, "kept", false},
		"any file without a base":           {"", "kept", true},
	} {
		o := original{Verified: &evidence.Verified{}}
		o.Run.Event.BaseCommit = test.base
		run := gittest.Must(recorded.Context(t.Context(), nil))
		o.restoreContext(t.Context(), run, recorded)

		if got, err := run.Changed([]string{test.file}); got != test.want || err != nil {
			t.Errorf("%s: got %t and the error %v, want %t", name, got, err, test.want)
		}
	}
}
