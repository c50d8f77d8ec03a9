package gitinclude

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/source/gitcmd"
	"github.com/ingot-ci/ingot/internal/source/gittest"
)

func TestCacheWorksOfflineAfterwards(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		t.Run(format, func(t *testing.T) {
			repo := gittest.NewRepo(t, "--object-format="+format)
			ctx := t.Context()
			gittest.Check(os.Symlink("a.yml", repo.Path("link.yml")))
			first := repo.Commit("a.yml", "1", "big.yml", strings.Repeat("x", 2<<20), "ci/b.yaml", "b", "README", "")
			repo.Git("tag", "-am", "", "v1")
			second := repo.Commit("a.yml", "2")
			cache := Cache{Dir: filepath.Join(t.TempDir(), "includes"), Base: filepath.Dir(repo.Dir)}
			url := filepath.Base(repo.Dir)
			for _, ref := range []string{"nope", "--heads", "m*", first[:12]} {
				_, err := cache.Resolve(ctx, url, ref)
				gittest.WantMistake(t, err, "full commit id")
			}
			_, err := cache.Files(ctx, url, strings.Repeat("1", len(first)))
			gittest.WantMistake(t, err, "lock file")
			for range 2 {
				for ref, want := range map[string]string{
					"v1":              first,
					"main":            second,
					"refs/heads/main": second,
					"":                second,
					first:             first,
				} {
					gittest.Equal(t, gittest.Must(cache.Resolve(ctx, url, ref)), want)
				}
				got := gittest.Contents(gittest.Must(cache.Files(ctx, url, first)))
				gittest.Equal(t, len(got["big.yml"]), 1<<20+1)
				delete(got, "big.yml")
				gittest.Equal(t, got, map[string]string{"a.yml": "1", "ci/b.yaml": "b"})
				cache.Offline = true
				t.Setenv("PATH", "")
			}
			_, err = cache.Files(ctx, url, second)
			gittest.Equal(t, fault.Fix(err), offlineFix)
			_, err = cache.Resolve(ctx, url, "other")
			gittest.Equal(t, fault.Fix(err), offlineFix)
			gittest.Equal(t, gittest.Must(os.Stat(cache.Dir)).Mode().Perm(), 0o700)
		})
	}
}

func TestCacheFindsACommitThatIsNotServedByID(t *testing.T) {
	repo := gittest.NewRepo(t)
	cache := Cache{Dir: t.TempDir()}
	// This version of the protocol serves only the tips of refs.
	repo.Git("config", "--global", "protocol.version", "0")
	old := repo.Commit("a.yml", "old")
	repo.Commit("a.yml", "new")
	review := repo.Commit("a.yml", "review")
	repo.Git("update-ref", "refs/pull/1/head", repo.Commit())
	repo.Git("reset", "--hard", review+"~1")
	for commit, want := range map[string]string{old: "old", review: "review"} {
		files := gittest.Must(cache.Files(t.Context(), "file://"+repo.Dir, commit))
		gittest.Equal(t, gittest.Contents(files)["a.yml"], want)
	}
}

func TestCachesRaceToReplaceADamagedEntry(t *testing.T) {
	repo := gittest.NewRepo(t)
	cache := Cache{Dir: t.TempDir()}
	commit := repo.Commit("a.yml", "1")
	gittest.Check(writeEntry(cache.entryPath(gitcmd.Address(repo.Dir), commit+".zip"), []byte("PK")))
	var group errgroup.Group
	for range 4 {
		group.Go(func() error {
			_, err := cache.Files(t.Context(), repo.Dir, commit)
			return err
		})
	}
	gittest.Check(group.Wait())
	cache.Offline = true
	files := gittest.Must(cache.Files(t.Context(), repo.Dir, commit))
	gittest.Equal(t, gittest.Contents(files), map[string]string{"a.yml": "1"})
}
