package gitrepo

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/ingot-ci/ingot/internal/store/archive"
)

func packed(t *testing.T, h *History) []byte {
	var tar bytes.Buffer
	check(h.Pack(t.Context(), &tar))
	return tar.Bytes()
}

// unpack puts a history beside its commit's files, as in a job.
func unpack(f folder, h *History) folder {
	job := newFolder(f.t)
	check(f.open().Export(f.t.Context(), h.commit, job.dir))
	root := must(os.OpenRoot(job.dir))
	defer root.Close()
	check(archive.Extract(bytes.NewReader(packed(f.t, h)), root, "."))
	job.git("fsck", "--strict")
	return job
}

func TestGitHistoryWorksInAJob(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		t.Run(format, func(t *testing.T) {
			f := newRepo(t, "--object-format="+format)
			ctx := t.Context()
			f.commit("a", "1")
			f.git("tag", "-am", "", "v1")
			commit := f.commit("a", "2")
			f.git("tag", "light")
			f.git("checkout", "-b", "private")
			private := f.commit("private", "")
			f.git("tag", "-am", "", "v2")
			f.git("remote", "add", "origin", "https://user:s3cret@example.com/shop")
			linked := newFolder(t)
			f.git("worktree", "add", linked.dir, "main")

			h := must(linked.open().History(ctx, commit, "main"))
			tar := packed(t, h)
			f.git("tag", "late", commit)
			equal(t, bytes.Equal(packed(t, h), tar), true)
			equal(t, bytes.Contains(tar, []byte("s3cret")) || bytes.Contains(tar, []byte(f.dir)), false)
			job := unpack(linked, h)
			equal(t, job.git("describe", "--tags", "--dirty"), "light")
			equal(t, job.git("describe", "--abbrev=0"), "v1")
			equal(t, job.git("status", "--porcelain"), "")
			equal(t, job.git("log", "--format=%s"), "change\nchange")
			equal(t, job.git("rev-parse", "--abbrev-ref", "HEAD"), "main")
			equal(t, job.git("for-each-ref", "--format=%(refname:short)"), "main\nlight\nv1")
			equal(t, strings.Contains(job.git("cat-file", "--batch-check", "--batch-all-objects"), private), false)

			shallow := f.clone("--depth=1", "--branch=main")
			job = unpack(shallow, must(shallow.open().History(ctx, commit, "")))
			equal(t, job.git("log", "--format=%H"), commit)
			equal(t, job.git("rev-parse", "--abbrev-ref", "HEAD"), "HEAD")
		})
	}
}

func TestGitHistoryDigest(t *testing.T) {
	f := newRepo(t)
	first := f.commit("a", "1")
	commit := f.commit("a", "2")
	f.git("checkout", "-b", "other", first)
	f.commit("b", "")
	f.git("tag", "elsewhere")
	f.git("checkout", "main")
	sum := func(f folder, branch string) string {
		return must(f.open().History(t.Context(), commit, branch)).Digest().String()
	}
	shallow := f.clone("--depth=1")
	equal(t, sum(f.clone("--single-branch"), "main"), sum(f, "main"))
	equal(t, sum(f.clone("--depth=1", "--no-single-branch"), "main"), sum(shallow, "main"))
	seen := map[string]bool{sum(f, "main"): true, sum(f, ""): true, sum(f, "x"): true, sum(shallow, "main"): true}
	for _, message := range []string{"one", "two"} {
		f.git("tag", "-fam", message, "v1", first)
		seen[sum(f, "main")] = true
	}
	equal(t, len(seen), 6)
	_, err := f.open().History(t.Context(), commit, "a\nb")
	wantMistake(t, err, "git branch")
}
