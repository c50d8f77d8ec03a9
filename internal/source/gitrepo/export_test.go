package gitrepo

import (
	"os"
	"testing"
)

func TestGitExportIsLikeACheckout(t *testing.T) {
	f := newRepo(t)
	dest := newFolder(t)
	empty := f.commit()
	f.write("app/run", "#!")
	check(os.Chmod(f.path("app/run"), 0o755))
	check(os.Symlink("run", f.path("app/link")))
	commit := f.commit(".gitattributes", "app/*.bat eol=crlf\napp/run export-ignore\n", "app/a.bat", "a\n", "app/app/b",
		"b", "other/c", "")
	f.commit(".gitattributes", "", "app/a.bat", "later")
	f.git("sparse-checkout", "set", "app/app")
	r := f.in("app").open()
	check(r.Export(t.Context(), commit, dest.dir))
	equal(t, contents(os.DirFS(dest.dir)), map[string]string{
		"a.bat": "a\r\n",
		"app/b": "b",
		"link":  "-> run",
		"run":   "#!",
	})
	equal(t, must(os.Stat(dest.path("run"))).Mode()&0o100, 0o100)
	equal(t, len(must(os.ReadDir(dest.dir))), 4)
	wantMistake(t, r.Export(t.Context(), empty, t.TempDir()), "has the project")
	check(f.open().Export(t.Context(), empty, t.TempDir()))
}

func TestGitExportHasSubmodulesAtTheirRecordedCommits(t *testing.T) {
	deep := newRepo(t)
	lib := newRepo(t)
	f := newRepo(t)
	deep.commit("d", "deep")
	lib.git("submodule", "add", deep.dir, "deep")
	lib.commit("l", "old")
	f.git("submodule", "add", lib.dir, "lib")
	f.git("submodule", "update", "--init", "--recursive")
	commit := f.commit()
	wantMistake(t, f.clone().open().Export(t.Context(), commit, t.TempDir()), "git submodule update")
	for _, change := range []func(){
		func() { f.in("lib").commit("l", "new") },
		func() { f.git("rm", "--force", "lib") },
	} {
		change()
		dest := t.TempDir()
		check(f.open().Export(t.Context(), commit, dest))
		got := contents(os.DirFS(dest))
		delete(got, ".gitmodules")
		delete(got, "lib/.gitmodules")
		equal(t, got, map[string]string{"lib/l": "old", "lib/deep/d": "deep"})
	}
}
