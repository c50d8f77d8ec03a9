package gitrepo

import (
	"bytes"
	"crypto/sha1" //nolint:gosec // It is the hash that git's format uses.
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/ingot-ci/ingot/internal/source/gittest"
	"github.com/ingot-ci/ingot/internal/store/archive"
)

func TestViewMakesGitJudgeOnlyWhatIsThere(t *testing.T) {
	for _, format := range []string{"sha1", "sha256"} {
		t.Run(format, func(t *testing.T) {
			repo := gittest.NewRepo(t, "--object-format="+format)
			// These names need each amount of padding, and sort on both sides of the marker.
			for length := range 9 {
				repo.Write(".a"+strings.Repeat("a", length), "", "docs/é"+strings.Repeat("z", length), "")
			}
			commit := repo.Commit("src/a", "1", "README", "1")
			repo.Git("update-index", "--add", "--cacheinfo", submoduleMode+","+commit+",library")
			repo.Git("commit", "--message=library")
			history := packed(t, gittest.Must(open(repo).History(t.Context(), "HEAD", "main")))

			workspace := func(view View) gittest.Folder {
				job := gittest.NewFolder(t)
				for _, name := range view.Present {
					job.Write(name, "1")
				}
				view.First = true
				var index bytes.Buffer
				gittest.Check(view.Pack(bytes.NewReader(history), &index))
				root := gittest.Must(os.OpenRoot(job.Dir))
				defer root.Close()
				gittest.Check(archive.Extract(bytes.NewReader(history), root, "."))
				gittest.Check(archive.Extract(&index, root, "."))
				job.Git("fsck", "--strict")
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
				status := job.Git("status", "--porcelain")
				version := job.Git("describe", "--always", "--dirty")
				if status != test.want || strings.HasSuffix(version, "-dirty") != (test.want != "") {
					t.Errorf("%s: the version is %s, and the status %q", name, version, status)
				}
			}

			// What a step writes is seen, also at the path of a file that it was not given.
			job := workspace(View{Present: []string{"src/a"}})
			job.Write("src/a", "2", "README", "2", "new", "")
			gittest.Equal(t, job.Git("diff", "--name-only"), "README\nsrc/a")
			job.Commit()
			gittest.Equal(t, job.Git("show", "--format=", "--name-status"), "M\tREADME\nA\tnew\nM\tsrc/a")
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
	gittest.Equal(t, len(seen), len(views))
}

func TestUncommitted(t *testing.T) {
	repo := gittest.NewRepo(t)
	repo.Commit("edited", "1", "gone", "", "moved", "text", "sub/same", "")
	repo.Write("edited", "2", "untracked", "")
	gittest.Check(os.Remove(repo.Path("gone")))
	repo.Git("mv", "moved", "new name")
	gittest.Equal(t, gittest.Must(open(repo).Uncommitted(t.Context())), []string{"edited", "gone", "moved", "new name"})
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
