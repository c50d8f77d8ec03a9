package gitrepo

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/internal/fault"
)

func wantGone(t *testing.T, m Mirror, ref, id string) {
	t.Helper()
	if _, err := m.Fetch(t.Context(), ref, id); !errors.Is(err, ErrGone) {
		t.Errorf("%s at %q: got %v, want ErrGone", ref, id, err)
	}
}

func TestMirrorFollowsRefs(t *testing.T) {
	h := newHost(t)
	ctx := t.Context()
	f := h.repo("app")
	m := h.mirror("app")
	equal(t, must(m.Refs(ctx)), Refs{Commits: map[string]string{}})
	wantGone(t, m, "refs/heads/main", "")
	first := f.commit("a", "1")
	f.git("branch", "foo")
	f.git("tag", "--annotate", "--message=release", "v1")
	f.git("tag", "of-tree", "HEAD^{tree}")
	fetched := func(commit string, tip bool) Fetched {
		return Fetched{Commit: commit, Title: "change", Author: "Test", Tip: tip}
	}
	equal(t, must(m.Fetch(ctx, "refs/heads/foo", "")), fetched(first, true))
	equal(t, must(m.Fetch(ctx, "refs/tags/v1", f.git("rev-parse", "v1"))), fetched(first, true))
	wantGone(t, m, "refs/tags/of-tree", "")
	wantGone(t, m, "refs/heads/main", strings.Repeat("1", sha1Length))
	f.git("tag", "--delete", "of-tree")

	dropped := f.commit("a", "dropped")
	f.git("reset", "--hard", first)
	pull := f.commit("a", "pull")
	f.git("update-ref", "refs/pull/7/head", pull)
	f.git("reset", "--hard", first)
	f.git("branch", "--move", "foo", "foo/bar")
	f.git("tag", "refs/heads/foo")
	equal(t, must(m.Fetch(ctx, "refs/heads/main", dropped)), fetched(dropped, false))
	equal(t, must(m.Fetch(ctx, "refs/heads/foo/bar", first)), fetched(first, true))
	equal(t, must(m.Fetch(ctx, "refs/pull/7/head", "")), fetched(pull, true))
	equal(t, must(m.Fetch(ctx, "refs/pull/8/head", pull)), fetched(pull, false))
	wantGone(t, m, "refs/heads/foo", "")
	equal(t, must(m.Refs(ctx)), Refs{Default: "refs/heads/main", Commits: map[string]string{
		"refs/heads/main": first, "refs/heads/foo/bar": first, "refs/tags/v1": first, "refs/tags/refs/heads/foo": first,
	}})
	for _, ref := range []string{"main", "--all", "refs/heads/*", "refs/a:refs/b"} {
		_, err := m.Fetch(ctx, ref, "")
		wantMistake(t, err, "refs/heads/main")
	}
	for name, content := range contents(os.DirFS(m.Dir)) {
		if hasPassword(content) {
			t.Errorf("%s has the password", name)
		}
	}
}

func TestMirrorTellsAnOutageFromALoss(t *testing.T) {
	h := newHost(t)
	commit := h.repo("app").commit()
	wrong := h.mirror("app")
	wrong.Password = "expired"
	for _, m := range []Mirror{wrong, h.mirror("echo")} {
		_, err := m.Fetch(t.Context(), "refs/heads/main", commit)
		if err == nil || errors.Is(err, ErrGone) || fault.IsMistake(err) || hasPassword(err.Error()) {
			t.Errorf("%s: got %v, want a plain error without the password", m.URL, err)
		}
	}
	if _, err := wrong.Refs(t.Context()); !errors.Is(err, errCredential) {
		t.Errorf("got %v, want %v", err, errCredential)
	}
}

func TestMirrorOfALocalRepositoryWithLongIDs(t *testing.T) {
	f := newRepo(t, "--object-format=sha256")
	commit := f.commit("a", "1")
	m := Mirror{Dir: t.TempDir(), URL: f.dir}
	equal(t, must(m.Fetch(t.Context(), "refs/heads/main", "")).Commit, commit)
	equal(t, must(exported(t, m, commit)), map[string]string{"a": "1"})
	equal(t, m.Name(), f.clone().open().Origin(t.Context()))

	other := newRepo(t, "--object-format=sha256")
	other.commit()
	m.URL = other.dir
	wantGone(t, m, "refs/heads/main", commit)
}

func TestMirrorHeals(t *testing.T) {
	f := newRepo(t)
	content := strings.Repeat("some text\n", 100)
	commit := f.commit("a", content)
	packs := func(dir folder, change func([]byte) []byte) {
		for _, name := range must(filepath.Glob(dir.path("objects/pack/*.pack"))) {
			data := change(must(os.ReadFile(name)))
			check(errors.Join(os.Remove(name), os.WriteFile(name, data, 0o600)))
		}
	}
	for name, damage := range map[string]func(folder){
		"locks": func(dir folder) {
			dir.write("packed-refs.lock", "", "shallow.lock", "", "refs/heads/main.lock", "", "objects/pack/tmp_pack_1",
				"")
		},
		"config":     func(dir folder) { dir.write("config", "[") },
		"head":       func(dir folder) { dir.write("HEAD", "") },
		"ref":        func(dir folder) { dir.write("refs/heads/main", "") },
		"short pack": func(dir folder) { packs(dir, func(data []byte) []byte { return data[:20] }) },
		"blob": func(dir folder) {
			packs(dir, func(data []byte) []byte {
				data[len(data)-25] ^= 0xff
				return data
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := newFolder(t)
			m := Mirror{Dir: dir.dir, URL: f.dir}
			must(m.Fetch(t.Context(), "refs/heads/main", ""))
			damage(dir)
			next := f.commit()
			equal(t, must(m.Fetch(t.Context(), "refs/heads/main", "")).Commit, next)
			equal(t, must(exported(t, m, commit)), map[string]string{"a": content})
			equal(t, len(must(filepath.Glob(dir.path("objects/pack/tmp_*")))), 0)
		})
	}
}

func TestMirrorServesManyAtOnce(t *testing.T) {
	f := newRepo(t)
	m := Mirror{Dir: t.TempDir(), URL: f.dir}
	commits := map[string]string{}
	for _, text := range []string{"1", "2", "3", "4"} {
		commits[f.commit("a", text)] = text
	}
	var all sync.WaitGroup
	for commit, text := range commits {
		all.Go(func() { equal(t, must(m.Fetch(t.Context(), "refs/heads/main", commit)).Commit, commit) })
		all.Go(func() { equal(t, must(exported(t, m, commit))["a"], text) })
	}
	all.Wait()
}

func TestMirrorForgetsWhatIsLongUnused(t *testing.T) {
	f := newRepo(t)
	lib := newRepo(t)
	dir := newFolder(t)
	ctx := t.Context()
	m := Mirror{Dir: dir.dir, URL: f.dir, Reads: []string{lib.dir}}
	first := f.commit()
	dropped := f.commit("a", "1")
	must(m.Fetch(ctx, "refs/heads/main", ""))
	f.git("reset", "--hard", first)
	must(m.Fetch(ctx, "refs/heads/main", ""))
	_, _, err := m.Include(ctx, lib.dir, "", lib.commit())
	check(err)
	s := must(m.own())
	for _, step := range []struct {
		days, others int
		kept         string
	}{{8, 1, dropped}, {16, 0, ""}} {
		s.tidy(ctx, time.Now().AddDate(0, 0, step.days))
		equal(t, must(s.local().findCommit(ctx, dropped)), step.kept)
		equal(t, len(must(os.ReadDir(dir.path(othersFolder)))), step.others)
	}
	for i := range packLimit {
		must(s.local().
			withInput(dir.object("blob", strings.Repeat("x", i))).output(ctx, "pack-objects", "objects/pack/pack"))
	}
	must(m.Fetch(ctx, "refs/heads/main", ""))
	if packs := must(filepath.Glob(dir.path("objects/pack/*.pack"))); len(packs) > 2 {
		t.Errorf("%d packs are left", len(packs))
	}
}

func TestMirrorHasTheHistoryOfAClone(t *testing.T) {
	h := newHost(t)
	ctx := t.Context()
	f := h.repo("app")
	m := h.mirror("app")
	f.commit()
	f.git("tag", "--annotate", "--message=release", "v1")
	f.git("tag", "deleted")
	commit := f.commit("a", "1")
	f.git("checkout", "-b", "other")
	f.commit("b", "2")
	f.git("tag", "later")
	must(m.Fetch(ctx, "refs/heads/main", commit))
	f.git("tag", "--delete", "deleted")
	equal(t, must(m.History(ctx, commit, "main", "")).Digest(), must(f.open().History(ctx, commit, "main")).Digest())
	got := must(m.History(ctx, commit, "", "v2"))
	want := must(f.open().History(ctx, commit, ""))
	check(f.open().WithTag(ctx, want, "v2"))
	equal(t, got.files(), want.files())
	check(got.Pack(ctx, io.Discard))
}

func TestMirrorCompares(t *testing.T) {
	h := newHost(t)
	f := h.repo("app")
	lib := h.repo("public/lib")
	m := h.mirror("app")
	start := f.commit("a", "1")
	added := f.link("lib", "../public/lib", lib.commit("x", "1", "y", "1"))
	bumped := f.link("lib", "../public/lib", lib.commit("y", "2"))
	lost := f.link("lib", "../public/lib", strings.Repeat("1", sha1Length))
	f.git("checkout", "-b", "topic", start)
	topic := f.commit("b", "1")
	unrelated := f.git("commit-tree", "-m", "root", start+"^{tree}")
	for _, c := range []struct {
		base, commit  string
		fromFork      bool
		used, changed string
	}{
		{start, added, false, start, ".gitmodules lib lib/x lib/y"},
		{added, bumped, false, added, "lib lib/y"},
		{bumped, topic, false, bumped, ".gitmodules b lib lib/x lib/y"},
		{"refs/heads/main", topic, true, start, "b"},
		{bumped, lost, false, "", ""},
		{"refs/heads/none", topic, true, "", ""},
		{unrelated, topic, true, "", ""},
		{strings.Repeat("0", sha1Length), topic, false, "", ""},
		{strings.Repeat("2", sha1Length), topic, false, "", ""},
	} {
		used, changed, err := m.Compare(t.Context(), c.base, c.commit, c.fromFork)
		check(err)
		equal(t, []string{used, strings.Join(changed, " ")}, []string{c.used, c.changed})
	}
}

func FuzzGitListings(f *testing.F) {
	id := strings.Repeat("1", sha1Length)
	f.Add("ref: refs/heads/main\tHEAD\n" + id + "\trefs/heads/main\n")
	f.Add("100644 blob " + id + "  12\ta")
	f.Fuzz(func(t *testing.T, text string) {
		if refs := parseRefs(text); refs.Default != "" && !isID(refs.Commits[refs.Default]) {
			t.Errorf("the default branch of %v has no commit", refs)
		}
		if e, _ := parseEntry(text); e.size < 0 {
			t.Errorf("%v has a negative size", e)
		}
	})
}
