package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
)

const gitmodulesLimit = 1 << 20

// part is the project's commit or a submodule's, and its path from the top.
type part struct {
	store        store
	commit, path string
	depth        int
}

// Export writes a commit's files into the empty folder dest, as Repo.Export
// does. It writes nothing until all submodules are fetched and measured.
func (m Mirror) Export(ctx context.Context, commit, dest string) error {
	s, err := m.own()
	if err != nil {
		return err
	}
	dest, err = filepath.Abs(dest)
	if err != nil {
		return err
	}
	if found, _ := os.ReadDir(dest); len(found) > 0 {
		return fmt.Errorf("cannot export into %s, which is not empty", dest)
	}
	total := tally{stranger: m.Stranger}
	parts := []part{{store: s, commit: commit}}
	for i := 0; i < len(parts); i++ {
		inner, err := m.measure(ctx, parts[i], &total)
		if err != nil {
			return parts[i].blame(err)
		}
		parts = append(parts, inner...)
	}
	if err := os.MkdirAll(dest, 0o777); err != nil {
		return err
	}
	for _, p := range parts {
		if err := p.store.use(ctx, p.commit, func() error { return p.write(ctx, dest) }); err != nil {
			return p.blame(err)
		}
	}
	return nil
}

func (p part) blame(err error) error {
	if p.path == "" {
		return err
	}
	return fmt.Errorf("the submodule %q: %w", p.path, err)
}

// measure adds a part to the total, and returns its submodules.
func (m Mirror) measure(ctx context.Context, p part, total *tally) (inner []part, err error) {
	before := *total
	var urls map[string]string
	err = p.store.use(ctx, p.commit, func() (err error) {
		*total, inner = before, nil
		isFolder := map[string]bool{".": true}
		err = p.store.walk(ctx, p.commit, total, func(e entry) error {
			// Git makes no such tree, but stores one. Two entries of one name could put a folder behind a link.
			if _, twice := isFolder[e.path]; twice || !isFolder[path.Dir(e.path)] || path.Clean(e.path) != e.path ||
				!filepath.IsLocal(e.path) || strings.EqualFold(path.Base(e.path), ".git") {
				return unsafePath(e.path)
			}
			isFolder[e.path] = e.kind == "tree"
			if e.kind != "commit" {
				return nil
			}
			inner = append(inner, part{commit: e.id, path: e.path, depth: p.depth + 1})
			return total.addSubmodule(p.depth + 1)
		})
		if err == nil && len(inner) > 0 {
			urls, err = p.store.submoduleURLs(ctx, p.commit)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	for i := range inner {
		sub := &inner[i]
		url := urls[sub.path]
		sub.path = path.Join(p.path, sub.path)
		if url == "" {
			return nil, fault.Mistake(fmt.Errorf("the submodule %q has no URL in .gitmodules", sub.path),
				"add it with `git submodule add`, or remove it with `git rm --cached`")
		}
		sub.store, err = m.other(p.store.location, url)
		if err != nil {
			return nil, sub.blame(err)
		}
	}
	return inner, nil
}

func unsafePath(name string) error {
	return fault.Mistake(fmt.Errorf("the commit has the path %q, which cannot be checked out safely", name),
		"remove or rename it")
}

// submoduleURLs maps paths to URLs. Nothing else in .gitmodules counts, least of all `update = !command`.
func (s store) submoduleURLs(ctx context.Context, commit string) (map[string]string, error) {
	g := s.local()
	blob := commit + ":.gitmodules"
	text, err := g.withInput(blob+"\n").line(ctx, "cat-file", "--batch-check=%(objectsize)")
	if err != nil || strings.HasSuffix(text, " missing") {
		return nil, err
	}
	if size, err := strconv.Atoi(text); err != nil || size > gitmodulesLimit {
		return nil, tooLarge("a .gitmodules of more than 1 MiB")
	}
	// Reading it apart tells a damaged store from a mistake in the file.
	text, err = g.output(ctx, "cat-file", "-p", blob)
	if err != nil {
		return nil, err
	}
	out, err := g.withInput(text).output(ctx, "config", "-z", "--no-includes", "--file=-", "--list")
	if exitCode(err) > 0 {
		return nil, fault.Mistake(errors.New("git cannot parse the commit's .gitmodules"),
			"see `git config --file .gitmodules --list`")
	}
	settings := map[string]string{}
	urls := map[string]string{}
	for record := range records(out) {
		key, value, _ := strings.Cut(record, "\n")
		settings[key] = value
	}
	for record := range records(out) {
		key, value, _ := strings.Cut(record, "\n")
		if section, ok := strings.CutSuffix(key, ".path"); ok && strings.HasPrefix(section, "submodule.") {
			urls[value] = settings[section+".url"]
		}
	}
	return urls, err
}

// write fills the part's folder, which its parent has made.
func (p part) write(ctx context.Context, top string) error {
	// Where a file system ignores case, a link may have taken the folder's place.
	for folder := p.path; folder != "" && folder != "."; folder = path.Dir(folder) {
		if info, err := os.Lstat(filepath.Join(top, folder)); err != nil || info.Mode().Type() != fs.ModeDir {
			return unsafePath(p.path)
		}
	}
	dest := filepath.Join(top, p.path)
	_, err := checkout{gitDir: p.store.dir, dest: dest, env: sealed}.writeFiles(ctx, p.commit, "")
	if err == nil {
		return nil
	}
	// Another try needs the folder empty.
	written, _ := os.ReadDir(dest)
	for _, file := range written {
		_ = os.RemoveAll(filepath.Join(dest, file.Name()))
	}
	if says(err, saysBadPath) {
		return fault.Mistake(err, "remove or rename that path")
	}
	return err
}
