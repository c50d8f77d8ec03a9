package gitrepo

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"testing"
)

func TestMirrorExportsAsACheckoutDoes(t *testing.T) {
	h := newHost(t)
	f := h.repo("team/app")
	lib := h.repo("team/libs/lib")
	deep := h.repo("public/old")
	m := h.mirror("team/app")
	m.Reads = []string{h.url + "/team/libs"}
	behindTip := deep.commit("d", "deep")
	deep.commit("d", "later")
	lib.write("l", "lib")
	f.write("run", "#!", "a.bat", "a\n", ".gitattributes", "*.bat eol=crlf\nrun export-ignore\n")
	check(errors.Join(os.Chmod(f.path("run"), 0o755), os.Symlink("run", f.path("link"))))
	commit := f.link("vendor/lib", "../libs/lib", lib.link("deep", "../../../public/old", behindTip))

	got := newFolder(t)
	want := newFolder(t)
	check(m.Export(t.Context(), commit, got.dir))
	check(f.clone("--recurse-submodules").open().Export(t.Context(), commit, want.dir))
	files := contents(os.DirFS(got.dir))
	equal(t, files, contents(os.DirFS(want.dir)))
	equal(t, files["vendor/lib/deep/d"], "deep")
	for name := range files {
		equal(t, must(os.Lstat(got.path(name))).Mode(), must(os.Lstat(want.path(name))).Mode())
	}
	equal(t, h.gotCredentials(), "team/app team/libs/lib")

	_, err := exported(t, m, f.link("vendor/lib", "../libs/lib", strings.Repeat("1", sha1Length)))
	wantMistake(t, err, "--read URL")
	equal(t, errors.Is(err, ErrGone), false)
}

func TestMirrorExportRunsNothing(t *testing.T) {
	f := newRepo(t)
	lib := newRepo(t)
	mark := newFolder(t).path("ran")
	f.write(".gitattributes", "a filter=lfs\n", "a", "pointer")
	f.link("lib", lib.dir, lib.commit("l", "lib"))
	f.git("config", "--file=.gitmodules", "submodule.lib.update", "!touch "+mark)
	f.git("update-index", ".gitmodules")
	commit := f.git("commit-tree", "-m", "hostile", f.git("write-tree"))
	f.git("config", "--global", "filter.lfs.smudge", "touch "+mark)
	files := must(exported(t, Mirror{Dir: t.TempDir(), URL: f.dir, Reads: []string{lib.dir}}, commit))
	equal(t, files["a"]+" "+files["lib/l"], "pointer lib")
	if _, err := os.Stat(mark); err == nil {
		t.Error("a program ran")
	}
}

func TestMirrorRefusesATreeBeforeWritingIt(t *testing.T) {
	f := newRepo(t)
	outside := newFolder(t)
	m := Mirror{Dir: t.TempDir(), URL: f.dir}
	start := f.commit("a", "1")
	defer func(limit int) { fileLimit = limit }(fileLimit)
	fileLimit = 20_000
	// bomb has 10^levels entries.
	bomb := func(mode, id string, levels int) string {
		for range levels {
			var triples []string
			for i := range 10 {
				triples = append(triples, mode, strconv.Itoa(i), id)
			}
			mode = "40000"
			id = f.tree(triples...)
		}
		return id
	}
	blob := f.object("blob", "x")
	link := f.object("blob", outside.dir)
	folder := f.tree("100644", "file", blob)
	nested := start
	for range nestingLimit + 1 {
		nested = f.link("self", "./", nested)
	}
	for name, c := range map[string]struct{ tree, want string }{
		"files":               {bomb("100644", blob, 12), "files or folders"},
		"folders":             {bomb("40000", f.tree(), 12), "files or folders"},
		"bytes":               {bomb("100644", f.object("blob", strings.Repeat("x", 2<<20)), 4), "16 GiB"},
		"submodules":          {bomb("160000", start, 3), "500 submodules"},
		"nesting":             {nested + "^{tree}", "8 deep"},
		"long path":           {f.tree("100644", strings.Repeat("x", 5000), blob), "longer"},
		"no URL":              {f.tree("160000", "lib", start), "no URL"},
		"step up":             {f.tree("40000", "..", folder), "safely"},
		"git folder":          {f.tree("40000", ".GIT", folder), "safely"},
		"folder behind link":  {f.tree("120000", "a", link, "40000", "a", folder), "safely"},
		"file behind link":    {f.tree("120000", "a", link, "100644", "a/file", blob), "safely"},
		"module behind link":  {f.tree("120000", "a", link, "160000", "a", start), "safely"},
		"git folder for NTFS": {f.tree("40000", "git~1", folder), "invalid path"},
	} {
		files, err := exported(t, m, f.git("commit-tree", "-m", name, c.tree))
		wantMistake(t, err, "")
		if err == nil || !strings.Contains(err.Error(), c.want) || len(files) > 0 {
			t.Errorf("%s: got %v and %d files, want %q and none", name, err, len(files), c.want)
		}
	}
	equal(t, len(must(os.ReadDir(outside.dir))), 0)

	huge := f.git("commit-tree", "-m", "huge", bomb("100644", blob, 12))
	used, _, err := m.Compare(t.Context(), start, huge, false)
	check(err)
	equal(t, used, "")
	_, err = m.History(t.Context(), huge, "", "")
	wantMistake(t, err, "keep less")
	_, _, err = m.Include(t.Context(), ".", "", huge)
	wantMistake(t, err, "keep less")
}
