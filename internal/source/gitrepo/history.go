package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/store/archive"
)

// historyFormat must change whenever Pack writes something that a job could tell apart.
const historyFormat = "ingot git history 1"

// History is a .git folder with one commit's history and nothing else. It is a
// snapshot: refs that move afterwards do not reach Pack.
type History struct {
	objects        string
	commit, branch string
	// Both are sorted.
	tags    []ref
	shallow []string
}

type ref struct {
	id, name string
}

// History describes the .git folder for a commit, on a branch or, if that is
// "", detached. It reads no file's content.
func (r *Repo) History(ctx context.Context, commit, branch string) (*History, error) {
	commit, err := r.commit(ctx, commit)
	if err != nil {
		return nil, err
	}
	if branch != "" {
		if _, err := r.git().output(ctx, "check-ref-format", "refs/heads/"+branch); exitCode(err) > 0 {
			return nil, fault.Mistake(fmt.Errorf("%q is not a valid branch name", branch),
				"use a name that `git branch` accepts")
		} else if err != nil {
			return nil, err
		}
	}
	h := &History{commit: commit, branch: branch}
	h.objects, err = r.gitPath(ctx, "objects")
	if err != nil {
		return nil, err
	}
	out, err := r.git().output(ctx, "for-each-ref", "--merged="+commit,
		"--sort=refname", "--format=%(objectname) %(refname)", "refs/tags")
	if err != nil {
		return nil, err
	}
	for line := range strings.Lines(out) {
		id, name, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
		h.tags = append(h.tags, ref{id: id, name: name})
	}
	h.shallow, err = r.shallowBoundary(ctx, commit)
	if err != nil {
		return nil, err
	}
	return h, nil
}

// WithTag makes a tag point at the commit, as it would in a server's run for that tag.
func (r *Repo) WithTag(ctx context.Context, h *History, tag string) error {
	name := "refs/tags/" + tag
	if _, err := r.git().output(ctx, "check-ref-format", name); exitCode(err) > 0 {
		return fault.Mistake(fmt.Errorf("%q is not a valid tag name", tag), "use a name that `git tag` accepts")
	}
	if at, err := r.git().findCommit(ctx, name); err != nil || at == h.commit {
		return err
	}
	h.tags = append(slices.DeleteFunc(h.tags, func(t ref) bool { return t.name == name }),
		ref{id: h.commit, name: name})
	slices.SortFunc(h.tags, func(a, b ref) int { return strings.Compare(a.name, b.name) })
	return nil
}

// shallowBoundary leaves out the commits at which only other branches are cut.
func (r *Repo) shallowBoundary(ctx context.Context, revisions ...string) ([]string, error) {
	name, err := r.gitPath(ctx, "shallow")
	if err != nil {
		return nil, err
	}
	cut, err := os.ReadFile(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fault.WithFix(err, "make the repository readable")
	}
	out, err := r.git().
		output(ctx, slices.Concat([]string{"rev-list", "--max-parents=0"}, revisions, []string{"--"})...)
	roots := slices.DeleteFunc(strings.Fields(out), func(id string) bool { return !strings.Contains(string(cut), id) })
	slices.Sort(roots)
	return roots, err
}

// Digest identifies what Pack writes, and is the same in any clone that has
// the same commit, tags and shallow boundary.
func (h *History) Digest() digest.Digest {
	return digest.SHA256.FromString(fmt.Sprintf("%s\n%q", historyFormat, h.files()) + h.commit)
}

// files returns the parts of the folder that say where the history starts and ends.
func (h *History) files() map[string]string {
	head := h.commit
	refs := ""
	if h.branch != "" {
		head = "ref: refs/heads/" + h.branch
		refs = h.commit + " refs/heads/" + h.branch + "\n"
	}
	var tags strings.Builder
	for _, tag := range h.tags {
		tags.WriteString(tag.id + " " + tag.name + "\n")
	}
	files := map[string]string{".git/HEAD": head + "\n", ".git/packed-refs": refs + tags.String()}
	if len(h.shallow) > 0 {
		files[".git/shallow"] = strings.Join(h.shallow, "\n") + "\n"
	}
	return files
}

// Pack writes the folder as an archive. It is built afresh and copies only
// objects, so no remote, credential, hook or other branch can get in. The bytes
// repeat until the repository is repacked: compressing everything anew would
// take hours for a large one.
func (h *History) Pack(ctx context.Context, w io.Writer) error {
	tmp, err := newScratch()
	if err != nil {
		return err
	}
	defer tmp.remove()
	g, err := tmp.initRepository(h.commit)
	if err != nil {
		return err
	}
	const alternates = ".git/objects/info/alternates"
	files := h.files()
	files[alternates] = h.objects + "\n"
	if err := tmp.write(files); err != nil {
		return err
	}
	// The user's settings must not shape the pack or the index.
	g.env = append(g.env, "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_COUNT=0",
		"GIT_CONFIG_PARAMETERS=", "GIT_INDEX_VERSION=2")
	g.config = []string{"pack.writeReverseIndex=false", "pack.useBitmaps=false"}
	// Several threads would share the search for deltas differently each time.
	if _, err := g.output(ctx, "pack-objects", "--quiet", "--all", "--threads=1", "--delta-base-offset", ".git/objects/pack/pack"); err != nil {
		return incomplete(err)
	}
	if err := os.Remove(tmp.path(alternates)); err != nil {
		return scratchError(err)
	}
	if _, err := g.output(ctx, "read-tree", h.commit); err != nil {
		return err
	}
	return packFolder(ctx, os.DirFS(string(tmp)), ".git", w)
}

func packFolder(ctx context.Context, files fs.FS, folder string, w io.Writer) error {
	out := archive.NewWriter(w)
	err := fs.WalkDir(files, folder, func(name string, entry fs.DirEntry, err error) error {
		err = errors.Join(err, ctx.Err())
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return out.Add(archive.Entry{Path: name, Mode: fs.ModeDir | 0o755})
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		file, err := files.Open(name)
		if err != nil {
			return err
		}
		defer func() { _ = file.Close() }()
		err = out.Add(archive.Entry{Path: name, Mode: 0o644, Size: info.Size()})
		if err == nil {
			_, err = io.Copy(out, file)
		}
		return err
	})
	if err != nil {
		return err
	}
	return out.Close()
}
