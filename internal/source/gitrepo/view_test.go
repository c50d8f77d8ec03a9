package gitrepo

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // It is the hash that git's format uses.
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ingot-ci/ingot/internal/store/archive"
)

func TestViewMakesGitJudgeOnlyWhatIsThere(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		t.Run(format, func(t *testing.T) {
			f := newRepo(t, "--object-format="+format)
			// These names need each amount of padding, and sort on both sides of the marker.
			for length := range 9 {
				f.write(".a"+strings.Repeat("a", length), "", "docs/é"+strings.Repeat("z", length), "")
			}
			commit := f.commit("src/a", "1", "README", "1")
			f.git("update-index", "--add", "--cacheinfo", submoduleMode+","+commit+",library")
			f.git("commit", "--message=library")
			history := packed(t, must(f.open().History(t.Context(), "HEAD", "main")))

			workspace := func(view View) folder {
				job := newFolder(t)
				for _, name := range view.Present {
					job.write(name, "1")
				}
				view.First = true
				var index bytes.Buffer
				check(view.Pack(bytes.NewReader(history), &index))
				root := must(os.OpenRoot(job.dir))
				defer root.Close()
				check(archive.Extract(bytes.NewReader(history), root, "."))
				check(archive.Extract(&index, root, "."))
				job.git("fsck", "--strict")
				return job
			}
			for name, test := range map[string]struct {
				view View
				want string
			}{
				"no files":  {View{}, ""},
				"some":      {View{Present: []string{"src/a"}}, ""},
				"submodule": {View{Present: []string{"library/a"}}, ""},
				"deleted":   {View{Edited: []string{"src/a"}}, " D src/a"},
				"elsewhere": {View{Present: []string{"src/a"}, EditedElsewhere: true}, "A  " + editedMarker},
				"added": {
					View{Present: []string{"new"}, Edited: []string{"new"}},
					"A  " + editedMarker + "\n?? new",
				},
			} {
				job := workspace(test.view)
				status := job.git("status", "--porcelain")
				version := job.git("describe", "--always", "--dirty")
				if status != test.want || strings.HasSuffix(version, "-dirty") != (test.want != "") {
					t.Errorf("%s: the version is %s, and the status %q", name, version, status)
				}
			}

			// What a step writes is seen, also at the path of a file that it was not given.
			job := workspace(View{Present: []string{"src/a"}})
			job.write("src/a", "2", "README", "2", "new", "")
			equal(t, job.git("diff", "--name-only"), "README\nsrc/a")
			job.commit()
			equal(t, job.git("show", "--format=", "--name-status"), "M\tREADME\nA\tnew\nM\tsrc/a")
		})
	}
}

func TestViewDigestCoversEachField(t *testing.T) {
	seen := map[string]bool{}
	views := []View{
		{}, {History: "a"}, {First: true}, {EditedElsewhere: true}, {Present: []string{"a"}}, {Edited: []string{"a"}},
		{Present: []string{"a", "b"}}, {Present: []string{"ab"}},
	}
	for _, view := range views {
		seen[view.Digest().String()] = true
	}
	equal(t, len(seen), len(views))
}

func TestUncommitted(t *testing.T) {
	f := newRepo(t)
	f.commit("edited", "1", "gone", "", "moved", "text", "sub/same", "")
	f.write("edited", "2", "untracked", "")
	check(os.Remove(f.path("gone")))
	f.git("mv", "moved", "new name")
	equal(t, must(f.open().Uncommitted(t.Context())), []string{"edited", "gone", "moved", "new name"})
}

func FuzzIndex(f *testing.F) {
	sample := &index{newHash: sha1.New, entries: []indexEntry{{path: "a", mode: 0o100644, id: make([]byte, sha1.Size)}}}
	data := sample.marshal()
	f.Add(data[:len(data)-sha1.Size])
	f.Fuzz(func(t *testing.T, data []byte) {
		checksum := sha1.Sum(data) //nolint:gosec // As above.
		first, err := parseIndex(slices.Concat(data, checksum[:]))
		if err != nil {
			return
		}
		second, err := parseIndex(first.marshal())
		if err != nil || !bytes.Equal(first.marshal(), second.marshal()) {
			t.Errorf("the index does not survive being written: %v", err)
		}
	})
}
