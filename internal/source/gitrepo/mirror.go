package gitrepo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
)

// Mirror is the server's copy of a project's repository. It is safe for
// concurrent use, also by several processes, and needs git 2.32.
type Mirror struct {
	// Dir is a bare repository that is made on demand, and again if it is damaged.
	Dir string
	URL string
	// User and Password are for HTTP.
	User, Password string
	// Reads are the URLs at or below which a submodule or an include is read
	// with the password, or else with the identity of the server's account.
	Reads []string
	// Stranger says that anyone may have written the commit. Only URL is then
	// read with credentials, and no host but its own and those of Reads at all.
	Stranger bool
}

// ErrGone says that the remote answers, but has no such commit.
var ErrGone = errors.New("there is no such commit")

// Check refuses URLs that a mirror cannot use. It needs no network.
func (m Mirror) Check() error {
	for i, text := range append([]string{m.URL}, m.Reads...) {
		l, err := parseLocation(text)
		switch {
		case err != nil:
			return err
		case l.isHTTP() && strings.Contains(text, "@"):
			return fault.Mistake(errors.New("the git URL has a user or a token in it"),
				"give the credentials apart from the URL")
		case i == 0 && l.protocol == "git":
			return fault.Mistake(errors.New("git:// does not prove which host answers"),
				"use an https:// or ssh:// URL, or an absolute path")
		}
	}
	return nil
}

// Name is what Origin gives in a clone.
func (m Mirror) Name() string { return plainRemote(m.URL, "") }

// Refs is what a remote offers.
type Refs struct {
	// Default is refs/heads/NAME, or "" if HEAD names no branch that exists.
	Default string
	// Commits has the branches and the peeled tags, by their full names.
	Commits map[string]string
}

// Refs asks the remote, and leaves Dir alone.
func (m Mirror) Refs(ctx context.Context) (Refs, error) {
	s, err := m.own()
	if err != nil {
		return Refs{}, err
	}
	out, err := s.list(ctx, "HEAD", "refs/heads/*", "refs/tags/*")
	return parseRefs(out), err
}

func parseRefs(listing string) Refs {
	refs := Refs{Commits: map[string]string{}}
	for line := range strings.SplitSeq(listing, "\n") {
		id, name, _ := strings.Cut(line, "\t")
		if target, ok := strings.CutPrefix(id, "ref: refs/heads/"); ok && name == "HEAD" {
			refs.Default = "refs/heads/" + target
		} else if isID(id) && isBranchOrTag(name) {
			// A tag's commit comes after the tag.
			refs.Commits[strings.TrimSuffix(name, "^{}")] = id
		}
	}
	if refs.Commits[refs.Default] == "" {
		refs.Default = ""
	}
	return refs
}

func isBranchOrTag(ref string) bool {
	return strings.HasPrefix(ref, "refs/heads/") || strings.HasPrefix(ref, "refs/tags/")
}

func checkRef(ctx context.Context, ref string) error {
	invalid := fault.Mistake(fmt.Errorf("%q is not the full name of a ref", ref), "write it as in refs/heads/main")
	if !strings.HasPrefix(ref, "refs/") || strings.ContainsRune(ref, 0) {
		return invalid
	}
	_, err := git{}.output(ctx, "check-ref-format", ref)
	if exitCode(err) > 0 {
		return invalid
	}
	return err
}

// Fetched is a commit that the mirror has, with its history.
type Fetched struct {
	Commit, Title, Author string
	// Tip says that the ref points at Commit now. If not, the commit need never have been on it.
	Tip bool
}

// Fetch brings the branches, the tags, a ref and the commit that id leads to,
// which is the ref's tip if id is "".
func (m Mirror) Fetch(ctx context.Context, ref, id string) (fetched Fetched, err error) {
	s, err := m.own()
	err = cmp.Or(err, checkRef(ctx, ref))
	if err != nil {
		return Fetched{}, err
	}
	if id != "" && !isID(id) {
		return Fetched{}, fault.Mistake(fmt.Errorf("%q is not a full commit id", id),
			"give all of its digits, in lower case")
	}
	err = s.heal(ctx, func() error {
		return s.write(ctx, func() (err error) {
			fetched, err = s.fetchRef(ctx, ref, id)
			return err
		})
	})
	return fetched, err
}

func (s store) fetchRef(ctx context.Context, ref, id string) (Fetched, error) {
	name := ref
	more := []string(nil)
	if !isBranchOrTag(ref) {
		// All such refs share one name here, so they do not pile up. As a pattern, the ref may be missing.
		name = "refs/asked"
		more = []string{"+" + ref + "*:refs/asked*"}
	}
	if err := s.sync(ctx, more...); err != nil {
		return Fetched{}, err
	}
	tip := s.ref(ctx, name)
	id = cmp.Or(id, tip)
	if id == "" {
		return Fetched{}, cmp.Or(context.Cause(ctx), fmt.Errorf("%s in %s: %w", ref, s.location, ErrGone))
	}
	if err := s.bring(ctx, id); err != nil {
		return Fetched{}, err
	}
	out, err := s.local().line(ctx, "rev-parse", id+"^{}", cmp.Or(tip, id)+"^{}")
	commit, tipCommit, _ := strings.Cut(out, "\n")
	if err == nil {
		err = s.requireCommit(ctx, commit)
	}
	if err == nil {
		out, err = s.local().line(ctx, "log", "-1", "--format=%<(200,trunc)%an%n%<(500,trunc)%s", commit, "--")
	}
	if err != nil {
		return Fetched{}, err
	}
	author, title, _ := strings.Cut(strings.ToValidUTF8(out, "\uFFFD"), "\n")
	return Fetched{
		Commit: commit,
		Title:  strings.TrimSpace(title),
		Author: strings.TrimSpace(author),
		Tip:    tip != "" && tipCommit == commit,
	}, nil
}

// History describes the .git folder of a run on a branch or for a tag, with the tags that the remote has now.
func (m Mirror) History(ctx context.Context, commit, branch, tag string) (h *History, err error) {
	s, err := m.own()
	if err != nil {
		return nil, err
	}
	err = s.use(ctx, commit, func() error {
		// Pack makes an index of the whole tree.
		if err := s.walk(ctx, commit, &tally{}, nil); err != nil {
			return err
		}
		return s.write(ctx, func() (err error) {
			err = s.sync(ctx)
			if err == nil {
				h, err = s.repo().History(ctx, commit, branch)
			}
			if err == nil && tag != "" {
				err = s.repo().WithTag(ctx, h, tag)
			}
			return err
		})
	})
	return h, err
}

// Include returns the YAML files of a git include, as Remotes would, and their commit.
func (m Mirror) Include(ctx context.Context, url, ref, pinned string) (files fs.FS, commit string, err error) {
	s, err := m.own()
	if err == nil {
		s, err = m.other(s.location, url)
	}
	if err != nil {
		return nil, "", err
	}
	commit = cmp.Or(pinned, strings.ToLower(ref))
	if pinned == "" && !isID(commit) {
		commit, err = lookUp(ctx, address(s.String()), cmp.Or(ref, "HEAD"), s.list)
		if err != nil {
			return nil, "", err
		}
	}
	err = s.use(ctx, commit, func() error {
		if err := s.walk(ctx, commit, &tally{}, nil); err != nil {
			return err
		}
		data, err := s.local().zipYAML(ctx, commit)
		if err == nil {
			files, err = openYAML(data)
		}
		return err
	})
	return files, commit, err
}
