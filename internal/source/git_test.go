package source

import (
	"os"
	"os/exec"
	"slices"
	"testing"
)

// gitIn returns a way to run git in a folder, without the user's settings.
func gitIn(t *testing.T, root string) func(args ...string) {
	if _, err := exec.LookPath("git"); err != nil && os.Getenv("CI") == "true" {
		t.Fatal("git is not installed")
	} else if err != nil {
		t.Skip("git is not installed")
	}
	t.Setenv("HOME", t.TempDir())
	t.Setenv("XDG_CONFIG_HOME", "")
	t.Setenv("GIT_CONFIG_NOSYSTEM", "1")
	return func(args ...string) {
		t.Helper()
		cmd := exec.CommandContext(t.Context(), "git", args...)
		cmd.Dir = root
		cmd.Env = []string{"HOME=" + os.Getenv("HOME"), "GIT_CONFIG_NOSYSTEM=1"}
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("%v: %s", err, out)
		}
	}
}

func TestGitCheckoutIsListedWithItsNestedRepositories(t *testing.T) {
	tree := folderOf(t, map[string]string{".gitignore": "*.log\n", "a.log": "", "lib/b.log": ""})
	git := gitIn(t, tree.options.Root)
	git("init")
	git("init", "lib")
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
