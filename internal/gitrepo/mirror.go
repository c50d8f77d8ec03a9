package gitrepo

import (
	"context"
	"errors"
	"io/fs"
)

// Mirror is the server's copy of a project's repository.
type Mirror struct {
	Dir            string
	URL            string
	User, Password string
	Reads          []string
	Stranger       bool
}

// ErrGone says that the remote answers, but does not have the commit.
var ErrGone = errors.New("the repository no longer has the commit")

// Refs is what a remote offers.
type Refs struct {
	Default string
	Commits map[string]string
}

// Fetched is a commit that the mirror has.
type Fetched struct {
	Commit, Title, Author string
	Tip                   bool
}

func (m Mirror) Check() error                           { return errors.ErrUnsupported }
func (m Mirror) Name() string                           { return plainRemote(m.URL, "") }
func (m Mirror) Refs(ctx context.Context) (Refs, error) { return Refs{}, errors.ErrUnsupported }
func (m Mirror) Fetch(ctx context.Context, ref, id string) (Fetched, error) {
	return Fetched{}, errors.ErrUnsupported
}
func (m Mirror) Compare(ctx context.Context, base, commit string, fromFork bool) (used string, changed []string, err error) {
	return "", nil, errors.ErrUnsupported
}
func (m Mirror) Export(ctx context.Context, commit, dest string) error { return errors.ErrUnsupported }
func (m Mirror) History(ctx context.Context, commit, branch, tag string) (*History, error) {
	return nil, errors.ErrUnsupported
}
func (m Mirror) Include(ctx context.Context, url, ref, pinned string) (files fs.FS, commit string, err error) {
	return nil, "", errors.ErrUnsupported
}
