package source

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
)

func TestGitCheckoutIsListedWithItsNestedRepositories(t *testing.T) {
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") == "true" {
		t.Fatal("git is not installed")
	} else if err != nil {
		t.Skip("git is not installed")
	}
	tree := folderOf(t, map[string]string{".gitignore": "*.log\n", "a.log": "", "lib/b.log": ""})
	env := []string{"HOME=" + t.TempDir(), "GIT_CONFIG_NOSYSTEM=1"}
	for _, dir := range []string{".", "lib"} {
		cmd := exec.CommandContext(t.Context(), "git", "init", filepath.Join(tree.options.Root, dir))
		cmd.Env = env
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	tree, err := tree.Again(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var got []string
	for _, f := range tree.files {
		got = append(got, f.path)
	}
	if want := []string{".gitignore", "lib/b.log"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
