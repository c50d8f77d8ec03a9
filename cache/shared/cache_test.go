package shared

import (
	"errors"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/internal/store/budget"
	"github.com/ingot-ci/ingot/internal/store/cas"
	"github.com/ingot-ci/ingot/job"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// openFolder returns the view of a run with an empty home, in a scope of the project "shop".
func openFolder(t *testing.T, dir string, scope cache.Scope, options Options) *Cache {
	blobs, err := cas.Open(t.TempDir())
	must(t, err)
	options.Address = dir
	options.Namespace = cache.Namespace{Project: "shop", Scope: scope}
	options.Blobs = blobs
	options.Timeout = time.Minute
	options.Events = func(job.Event) {}
	c, err := Open(options)
	must(t, err)
	return c
}

// putResult uploads a result whose artifacts have the key for their content.
func putResult(t *testing.T, c *Cache, key job.Key) job.Result {
	archive, err := c.Blobs.Put("", []byte("the archive of "+key))
	must(t, err)
	listing, err := c.Blobs.Put("", []byte("the listing of "+key))
	must(t, err)
	result := job.Result{Key: key, Artifacts: &job.Bundle{Archive: archive, Listing: listing}}
	c.PutResult(t.Context(), "build", result)
	return result
}

func hasResult(t *testing.T, c *Cache, key job.Key) bool {
	return c.Result(t.Context(), key, func(*job.Result) bool { return true }) != nil
}

func TestAScopeReadsItsOwnResultsAndThoseThatATrustedKeySigned(t *testing.T) {
	dir := t.TempDir()
	signer, err := signing.New()
	must(t, err)
	putResult(t, openFolder(t, dir, cache.Trusted, Options{Signer: signer}), "trusted")
	putResult(t, openFolder(t, dir, cache.Trusted, Options{}), "unsigned")
	putResult(t, openFolder(t, dir, cache.Branch, Options{}), "branch")
	putResult(t, openFolder(t, dir, cache.Local, Options{}), "local")

	trusted := []keys.Public{signer.Public()}
	cases := []struct {
		scope   cache.Scope
		trusted []keys.Public
		want    []job.Key
	}{
		{cache.Trusted, trusted, []job.Key{"trusted"}},
		{cache.Branch, trusted, []job.Key{"trusted", "branch"}},
		{cache.Branch, nil, []job.Key{"branch"}},
		{cache.Fork, trusted, []job.Key{"trusted"}},
		{cache.Local, trusted, []job.Key{"trusted"}},
	}
	for _, c := range cases {
		reader := openFolder(t, dir, c.scope, Options{Trusted: c.trusted})
		var found []job.Key
		for _, key := range []job.Key{"trusted", "unsigned", "branch", "local"} {
			if hasResult(t, reader, key) {
				found = append(found, key)
			}
		}
		if !slices.Equal(found, c.want) {
			t.Errorf("the scope %s with %d keys finds %q, want %q", c.scope, len(c.trusted), found, c.want)
		}
	}
}

func TestAResultWhoseArchiveIsDamagedIsWithdrawnAndThenReplaced(t *testing.T) {
	dir := t.TempDir()
	result := putResult(t, openFolder(t, dir, cache.Branch, Options{}), "key")
	archive := result.Artifacts.Archive
	damage := strings.Repeat("x", int(archive.Size))
	must(t, os.WriteFile(folder(dir).path(blobDir, archive.Digest.Encoded()), []byte(damage), 0o644))

	reader := openFolder(t, dir, cache.Branch, Options{})
	if !hasResult(t, reader, "key") || reader.Blobs.Keep(archive) {
		t.Fatal("want a result whose archive is deferred")
	}
	if err := reader.FetchAllDeferred(t.Context(), "build", &result); !errors.Is(err, ErrWithdrawn) {
		t.Fatalf("fetching the archive gives %v", err)
	}
	if hasResult(t, reader, "key") {
		t.Error("the next attempt finds the result again")
	}

	putResult(t, reader, "key")
	next := openFolder(t, dir, cache.Branch, Options{})
	if !hasResult(t, next, "key") {
		t.Fatal("the new result is not found")
	}
	must(t, next.FetchAllDeferred(t.Context(), "build", &result))
}

func TestAPruneKeepsTheNewestEntriesThatFit(t *testing.T) {
	now := time.Now()
	entries := []listedEntry{
		{created: now, blobs: blobSet{"a": 5, "common": 10}},
		{created: now.Add(-2 * time.Hour), blobs: blobSet{"b": 5, "common": 10}},
		{created: now.Add(-4 * time.Hour), blobs: blobSet{"c": 50}},
		{created: now.Add(-6 * time.Hour), blobs: blobSet{"common": 10}},
	}
	wantKept := map[budget.Policy]int{
		{}:                         4,
		{Limit: 70}:                4,
		{Limit: 20}:                2,
		{Limit: 19}:                1,
		{UnusedFor: 3 * time.Hour}: 2,
		{All: true}:                0,
	}
	for policy, want := range wantKept {
		if got, _ := chooseKept(entries, policy); got != want {
			t.Errorf("%+v keeps %d entries, want %d", policy, got, want)
		}
	}
}

func TestASweepRemovesWhatDeadWritersLeftAndNothingOfTheUsers(t *testing.T) {
	storage := folder(t.TempDir())
	tag := nameIn(cache.Namespace{Scope: cache.Branch}, resultKind, "key").tag()
	// A writer's temporary file is there while its content is read, and would stay if the writer died.
	var temporary []string
	observer := readerFunc(func([]byte) (int, error) {
		files, err := os.ReadDir(storage.path(tempDir, ""))
		must(t, err)
		temporary = append(temporary, files[0].Name())
		return 0, errors.New("the writer has died")
	})
	_ = storage.write(entryDir, tag, observer)
	_ = storage.write(blobDir, digest.FromString("blob").Encoded(), observer)

	const ofEarlierRelease = "ABCDEFGHIJKLMNOPQRSTUVW234"
	for _, name := range append(temporary, ofEarlierRelease, "notes.txt") {
		must(t, os.WriteFile(storage.path(tempDir, name), nil, 0o644))
	}
	countLeft := func(grace time.Duration) int {
		must(t, storage.sweep(sweepRules{grace: grace}))
		files, err := os.ReadDir(storage.path(tempDir, ""))
		must(t, err)
		return len(files)
	}
	if left := countLeft(time.Hour); left != 4 {
		t.Errorf("%d files are left, although their writers may be alive", left)
	}
	if left := countLeft(0); left != 1 {
		t.Errorf("%d files are left, want only the user's", left)
	}
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }
