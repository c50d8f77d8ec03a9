package gitrepo

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
)

const submoduleMode = "160000"

// Changed lists the paths, relative to the folder, that differ between base and
// commit, or the working tree if commit is "". It has both sides of a rename.
// A submodule is followed by the files that differ in it, if it is checked out
// and has the commits.
func (r *Repo) Changed(ctx context.Context, base, commit string) ([]string, error) {
	base, err := r.commit(ctx, base)
	if err == nil && commit != "" {
		commit, err = r.commit(ctx, commit)
	}
	if err != nil {
		return nil, err
	}
	return r.changed(ctx, base, commit)
}

// change holds a submodule's commits. A side that is no submodule is "".
type change struct {
	from, to string
	nested   bool
}

func parseChanges(rawDiff string) map[string]change {
	changes := map[string]change{}
	for pair := range slices.Chunk(slices.Collect(records(rawDiff)), 2) {
		// The fields are ":mode mode id id status".
		var c change
		fields := strings.Fields(pair[0][1:])
		if fields[0] == submoduleMode {
			c.from = fields[2]
			c.nested = true
		}
		if fields[1] == submoduleMode {
			c.to = fields[3]
			c.nested = true
		}
		changes[pair[1]] = c
	}
	return changes
}

func (r *Repo) changed(ctx context.Context, base, commit string) ([]string, error) {
	out, err := r.rawDiff(ctx, base, commit)
	if err != nil {
		return nil, err
	}
	changes := parseChanges(out)
	if commit == "" {
		out, err = r.git().output(ctx, "ls-files", "-z", "--others", "--exclude-standard")
		if err != nil {
			return nil, err
		}
		for record := range records(out) {
			name, nested := strings.CutSuffix(record, "/")
			changes[name] = change{from: changes[name].from, nested: nested}
		}
	}
	var paths []string
	for _, name := range slices.Sorted(maps.Keys(changes)) {
		paths = append(paths, name)
		if !changes[name].nested {
			continue
		}
		if sub := r.Nested(name); sub != nil {
			inside, err := sub.changedInside(ctx, changes[name], commit == "")
			if err != nil {
				return nil, err
			}
			for _, file := range inside {
				paths = append(paths, name+"/"+file)
			}
		}
	}
	return paths, nil
}

func (r *Repo) changedInside(ctx context.Context, c change, workingTree bool) ([]string, error) {
	from, err := r.side(ctx, c.from)
	if from == "" || err != nil {
		return nil, err
	}
	if workingTree {
		return r.changed(ctx, from, "")
	}
	to, err := r.side(ctx, c.to)
	if to == "" || err != nil {
		return nil, err
	}
	return r.changed(ctx, from, to)
}

// side gives the empty tree for a submodule that was added or removed, and ""
// for a commit that is not here.
func (r *Repo) side(ctx context.Context, commit string) (string, error) {
	if commit == "" {
		return r.git().line(ctx, "hash-object", "-t", "tree", "--stdin")
	}
	return r.git().findCommit(ctx, commit)
}

func (r *Repo) rawDiff(ctx context.Context, base, commit string) (string, error) {
	args := []string{
		"diff", "--raw", "-z", "--no-abbrev", "--no-renames", "--no-color", "--relative", "--ignore-submodules=none",
		base,
	}
	if commit != "" {
		return r.git().output(ctx, append(args, commit, "--")...)
	}
	// `git diff` rewrites the index in spite of GIT_OPTIONAL_LOCKS, and without
	// that refresh it lists files that were only touched. So it gets a copy.
	index, err := r.gitPath(ctx, "index")
	if err != nil {
		return "", err
	}
	tmp, err := newScratch()
	if err != nil {
		return "", err
	}
	defer tmp.remove()
	if err := copyIndex(index, tmp.path("index")); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return "", scratchError(err)
	}
	g := git{
		dir:    r.dir,
		env:    []string{"GIT_INDEX_FILE=" + tmp.path("index")},
		config: []string{"diff.autoRefreshIndex=true"},
	}
	return g.output(ctx, append(args, "--")...)
}

// copyIndex keeps the mtime, by which git knows which entries are too new to trust.
func copyIndex(from, to string) error {
	info, err := os.Stat(from)
	if err != nil {
		return err
	}
	data, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return errors.Join(os.WriteFile(to, data, 0o600), os.Chtimes(to, info.ModTime(), info.ModTime()))
}
