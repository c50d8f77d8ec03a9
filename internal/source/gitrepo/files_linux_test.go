package gitrepo

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/ingot-ci/ingot/internal/source/gitcmd"
	"github.com/ingot-ci/ingot/internal/source/gittest"
)

func TestUnreadableFoldersKnowsGitsWarning(t *testing.T) {
	repo := gittest.NewRepo(t)
	gittest.Check(os.Mkdir(repo.Path("closed"), 0))
	// With GIT_DIR, git does not mind who owns the repository.
	git := gitcmd.Git{Dir: repo.Dir, Env: []string{"LC_ALL=C", "GIT_DIR=.git", "GIT_CONFIG_GLOBAL=" + os.DevNull}}
	cmd := git.Command(t.Context(), "ls-files", "--others")
	if os.Geteuid() == 0 {
		// Root can read any folder, so git runs as another user.
		const nobody = 65534
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		gittest.Check(os.Chmod(filepath.Dir(repo.Dir), 0o755))
	}

	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Skipf("git cannot run here as a user other than root: %v: %s", err, output)
	}
	gittest.Equal(t, unreadableFolders(string(output)), []string{"closed/"})
}
