package source

import (
	"slices"
	"testing"

	"github.com/ingot-ci/ingot/internal/source/gittest"
)

func TestGitCheckoutIsListedWithItsNestedRepositories(t *testing.T) {
	repo := gittest.NewRepo(t)
	repo.Write(".gitignore", "*.log\n", "a.log", "", "lib/b.log", "")
	repo.Git("init", "lib")
	tree, err := List(t.Context(), Options{Root: repo.Dir})
	check(t, err)

	want := []string{".gitignore", "lib/b.log"}
	if !slices.Equal(tree.Paths(), want) {
		t.Errorf("got %q, want %q", tree.Paths(), want)
	}
}
