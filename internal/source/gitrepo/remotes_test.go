package gitrepo

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/internal/fault"
)

func TestGitRemotesWorkOfflineAfterwards(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		t.Run(format, func(t *testing.T) {
			f := newRepo(t, "--object-format="+format)
			ctx := t.Context()
			check(os.Symlink("a.yml", f.path("link.yml")))
			first := f.commit("a.yml", "1", "big.yml", strings.Repeat("x", 2<<20), "ci/b.yaml", "b", "README", "")
			f.git("tag", "-am", "", "v1")
			second := f.commit("a.yml", "2")
			r := Remotes{Dir: filepath.Join(t.TempDir(), "includes"), Base: filepath.Dir(f.dir)}
			url := filepath.Base(f.dir)
			for _, ref := range []string{"nope", "--heads", "m*", first[:12]} {
				_, err := r.Resolve(ctx, url, ref)
				wantMistake(t, err, "full commit id")
			}
			_, err := r.Files(ctx, url, strings.Repeat("1", len(first)))
			wantMistake(t, err, "lock file")
			for range 2 {
				for ref, want := range map[string]string{
					"v1":              first,
					"main":            second,
					"refs/heads/main": second,
					"":                second,
					first:             first,
				} {
					equal(t, must(r.Resolve(ctx, url, ref)), want)
				}
				got := contents(must(r.Files(ctx, url, first)))
				equal(t, len(got["big.yml"]), 1<<20+1)
				delete(got, "big.yml")
				equal(t, got, map[string]string{"a.yml": "1", "ci/b.yaml": "b"})
				r.Offline = true
				t.Setenv("PATH", "")
			}
			_, err = r.Files(ctx, url, second)
			equal(t, fault.Fix(err), offlineFix)
			_, err = r.Resolve(ctx, url, "other")
			equal(t, fault.Fix(err), offlineFix)
			equal(t, must(os.Stat(r.Dir)).Mode().Perm(), 0o700)
		})
	}
}

func TestGitRemotesFindACommitThatIsNotServedByID(t *testing.T) {
	f := newRepo(t)
	r := Remotes{Dir: t.TempDir()}
	// This version of the protocol serves only the tips of refs.
	f.git("config", "--global", "protocol.version", "0")
	old := f.commit("a.yml", "old")
	f.commit("a.yml", "new")
	review := f.commit("a.yml", "review")
	f.git("update-ref", "refs/pull/1/head", f.commit())
	f.git("reset", "--hard", review+"~1")
	equal(t, contents(must(r.Files(t.Context(), "file://"+f.dir, old)))["a.yml"], "old")
	equal(t, contents(must(r.Files(t.Context(), "file://"+f.dir, review)))["a.yml"], "review")
}

func TestGitRemotesRaceToReplaceADamagedEntry(t *testing.T) {
	f := newRepo(t)
	r := Remotes{Dir: t.TempDir()}
	commit := f.commit("a.yml", "1")
	check(writeEntry(r.entry(address(f.dir), commit+".zip"), []byte("PK")))
	var group errgroup.Group
	for range 4 {
		group.Go(func() error {
			_, err := r.Files(t.Context(), f.dir, commit)
			return err
		})
	}
	check(group.Wait())
	r.Offline = true
	equal(t, contents(must(r.Files(t.Context(), f.dir, commit))), map[string]string{"a.yml": "1"})
}

func TestGitRemotesGiveUpOnSilence(t *testing.T) {
	f := newRepo(t)
	commit := f.commit("a.yml", "")
	f.git("config", "--global", "uploadpack.packObjectsHook", "sleep 20; :")
	defer func(limit time.Duration) { silenceLimit = limit }(silenceLimit)
	silenceLimit = 300 * time.Millisecond
	if _, err := (Remotes{Dir: t.TempDir()}).Files(t.Context(), f.dir, commit); !errors.Is(err, errTimeout) {
		t.Errorf("got %v", err)
	}
}

func TestAddressesStayText(t *testing.T) {
	for _, url := range []string{"", "--version", "ext::true", "fd::3", "helper://x", "a\nb"} {
		_, err := parseAddress(url, "/base")
		wantMistake(t, err, "local path")
	}
}

func TestAddressesHideCredentials(t *testing.T) {
	for _, a := range []address{
		"https://user:s3cret@example.com/r", "https://s3cret@example.com/r", "https://u:x/s3cret@example.com/r",
		"https://u:s3%63ret@example.com/r", "ssh://u:s3cret@example.com/r", "https://example.com/r?token=s3cret",
	} {
		if text := fmt.Sprint(a, a.redact("cannot read '"+string(a)+"'")); strings.Contains(text, "s3") ||
			!strings.Contains(text, "example.com/r") {
			t.Errorf("got %s", text)
		}
	}
	equal(t, address("https://u:s3%63ret@example.com/r").redact("bad s3cret"), "bad ***")
	equal(t, address("https://u:new@example.com/r").identity(), address("https://u:old@example.com/r").identity())
}
