package gitrepo

import (
	"io"
	"os"
	"testing"
	"time"
)

func TestGitOpenAndDefaultProject(t *testing.T) {
	f := newRepo(t)
	f.commit(".gitignore", "ignored\n", "ignored/a", "", "app/a", "")
	if f.in("ignored").open() != nil || f.in("app").open() == nil {
		t.Error("only the ignored folder should be on its own")
	}
	equal(t, DefaultProject(t.Context(), f.dir), f.dir)
	f.git("remote", "add", "origin", "https://user:token@example.com/team/shop.git")
	t.Setenv("GIT_DIR", "/nowhere")
	equal(t, DefaultProject(t.Context(), f.path("app")), "example.com/team/shop/app")
}

func TestAllSpellingsOfARemoteAreOneProject(t *testing.T) {
	for _, remote := range []string{
		"git@example.com:team/shop.git", "https://user:token@example.com/team/shop",
		"ssh://git@example.com:22/team/shop.git/", "https://user:to%ken@example.com/team/shop",
	} {
		equal(t, plainRemote(remote, "/checkout"), "example.com/team/shop")
	}
	equal(t, plainRemote("../origin", "/work/clone"), "/work/origin")
}

func TestGitState(t *testing.T) {
	f := newRepo(t)
	ctx := t.Context()
	r := f.open()
	equal(t, must(r.State(ctx, "")), State{})
	first := f.commit()
	f.git("tag", "both")
	second := f.commit()
	f.git("branch", "both")
	f.git("tag", "-am", "", "v1")
	f.git("tag", "z")
	for rev, want := range map[string]State{
		"":           {second, "main", "v1"},
		"HEAD":       {second, "main", "v1"},
		"main":       {second, "main", ""},
		"z":          {second, "", "z"},
		"v1":         {second, "", "v1"},
		first:        {first, "", "both"},
		"main~1":     {first, "", "both"},
		":/change":   {second, "", "v1"},
		"both":       {first, "", "both"},
		"heads/both": {second, "both", ""},
	} {
		equal(t, must(r.State(ctx, rev)), want)
	}
	for _, rev := range []string{"nope", "--all", "^main", "main~1..main", "main^{tree}", "@{99}", "a\x00"} {
		_, err := r.State(ctx, rev)
		wantMistake(t, err, "spelling")
	}
	f.git("checkout", "--detach")
	equal(t, must(r.State(ctx, "")), State{second, "", "v1"})
}

func TestGitDirty(t *testing.T) {
	lib := newRepo(t)
	f := newRepo(t)
	ctx := t.Context()
	lib.commit("l", "")
	f.git("submodule", "add", lib.dir, "app/lib")
	f.commit(".gitignore", "*.log\n", "app/a b", "1")
	r := f.in("app").open()
	f.write("outside", "", "app/x.log", "")
	equal(t, must(r.Dirty(ctx, nil)), false)
	var omit []string
	for _, name := range []string{"app/new/deep/file", "app/a b", "app/lib/secrets.env"} {
		f.write(name, "2")
		equal(t, must(r.Dirty(ctx, omit)), true)
		omit = append(omit, f.path(name))
		equal(t, must(r.Dirty(ctx, omit)), false)
	}
	equal(t, must(r.Dirty(ctx, append(omit[1:], f.path("app/new")))), false)
	f.in("app/lib").commit()
	equal(t, must(r.Dirty(ctx, omit)), true)
}

func TestGitChanged(t *testing.T) {
	lib := newRepo(t)
	f := newRepo(t)
	ctx := t.Context()
	lib.commit("one", "1", "two", "2")
	empty := f.commit()
	f.git("submodule", "add", lib.dir, "app/lib")
	base := f.commit(".gitignore", "*.log\n", "app/old", "text", "app/same", "")
	f.git("mv", "app/old", "app/né w")
	f.in("app/lib").commit("one", "changed")
	head := f.commit("outside", "")
	r := f.in("app").open()
	equal(t, must(r.Changed(ctx, base, head)), []string{"lib", "lib/one", "né w", "old"})
	equal(t, must(r.Changed(ctx, empty, base)), []string{"lib", "lib/one", "lib/two", "old", "same"})
	f.write("app/fresh", "", "app/x.log", "", "app/lib/three", "")
	check(os.Chtimes(f.path("app/same"), time.Time{}, time.Unix(1e9, 0)))
	equal(t, must(r.Changed(ctx, head, "")), []string{"fresh", "lib", "lib/three"})
	equal(t, must(f.clone().open().Changed(ctx, base, head)), []string{"app/lib", "app/né w", "app/old", "outside"})
	_, err := f.clone("--depth=1").open().Changed(ctx, base, "")
	wantMistake(t, err, "--unshallow")
}

func TestGitMergeBase(t *testing.T) {
	f := newRepo(t)
	ctx := t.Context()
	fork := f.commit()
	f.commit("a", "")
	f.git("checkout", "-b", "topic", fork)
	head := f.commit("b", "")
	equal(t, must(f.open().MergeBase(ctx, "main", head)), fork)
	_, err := f.clone("--depth=1", "--no-single-branch").open().MergeBase(ctx, "origin/main", head)
	wantMistake(t, err, "--unshallow")
}

func TestGitMergeBaseTakesNoOlderAncestorForOneThatIsCutOff(t *testing.T) {
	f := newRepo(t)
	old := f.commit("a", "")
	fork := f.commit("a", "edited")
	f.git("checkout", "-b", "side", old)
	f.commit("side", "")
	f.git("checkout", "-b", "topic", fork)
	head := f.commit("a", "")
	f.git("checkout", "main")
	for _, name := range []string{"b", "c", "d"} {
		f.commit(name, "")
	}
	f.git("merge", "--no-edit", "side")
	equal(t, must(f.open().MergeBase(t.Context(), "main", head)), fork)
	_, err := f.clone("--depth=3", "--no-single-branch").open().MergeBase(t.Context(), "origin/main", head)
	wantMistake(t, err, "is shallow")
}

func TestGitLeavesTheRepositoryUntouched(t *testing.T) {
	lib := newRepo(t)
	f := newRepo(t)
	ctx := t.Context()
	lib.commit("l", "")
	f.git("submodule", "add", lib.dir, "lib")
	head := f.commit("a.yml", "1", "b", "")
	f.git("config", "core.splitIndex", "true")
	f.git("config", "submodule.recurse", "true")
	// A stale mtime tempts git to refresh the index.
	for _, name := range []string{"b", "lib/l"} {
		check(os.Chtimes(f.path(name), time.Time{}, time.Unix(1e9, 0)))
	}
	f.write("a.yml", "2", "lib/new", "")
	dest := t.TempDir()
	remotes := Remotes{Dir: t.TempDir()}
	tmp := t.TempDir()
	t.Setenv("TMPDIR", tmp)
	before := f.snapshot()
	r := f.open()
	must(r.State(ctx, ""))
	must(r.Files(ctx))
	must(r.Dirty(ctx, []string{f.path("a.yml")}))
	must(r.Changed(ctx, head, ""))
	must(r.MergeBase(ctx, "main", head))
	check(r.Export(ctx, head, dest))
	check(must(r.History(ctx, head, "main")).Pack(ctx, io.Discard))
	must(remotes.Files(ctx, f.dir, must(remotes.Resolve(ctx, f.dir, "main"))))
	equal(t, f.snapshot(), before)
	equal(t, len(must(os.ReadDir(tmp))), 0)
}
