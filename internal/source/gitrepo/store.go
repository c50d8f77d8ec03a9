package gitrepo

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/system"
)

// What a store has beside git's own files.
const (
	turnFile     = "turn"
	tidiedFile   = "tidied"
	othersFolder = "others"
)

// errUnreadable is for damage that git shows in its output and not in its exit code.
var errUnreadable = errors.New("git cannot read an object")

// store is a bare repository that copies one remote. Writers take turns.
// Readers need no lock, since a ref keeps each commit that was lately asked for.
type store struct {
	dir string
	access
}

func (s store) path(name string) string { return filepath.Join(s.dir, name) }

func (s store) repo() *Repo {
	return &Repo{top: s.dir, dir: s.dir, env: append([]string{"GIT_DIR=" + s.dir}, sealed...)}
}

func (s store) local() git { return s.repo().git() }

// config names the remote, so that a store starts afresh for another one.
func (s store) config(idLength int) string {
	format := "0\n"
	if idLength == sha256Length {
		format = "1\n[extensions]\n\tobjectformat = sha256\n"
	}
	return "# " + digest.SHA256.FromString(s.String()).
		Encoded() + "\n[core]\n\tbare = true\n\trepositoryformatversion = " + format
}

// idLength is 0 if the store is yet to be made.
func (s store) idLength() int {
	found, _ := os.ReadFile(s.path("config"))
	for _, length := range []int{sha1Length, sha256Length} {
		if string(found) == s.config(length) {
			return length
		}
	}
	return 0
}

func storeError(err error) error {
	if err == nil {
		return nil
	}
	return fault.WithFix(fmt.Errorf("cannot keep a copy of a repository: %w", err),
		"make the folder writable, or free some space")
}

// lock waits for the turn to write.
func (s store) lock(ctx context.Context) (*flock.Flock, error) {
	if err := os.MkdirAll(s.dir, 0o700); err != nil {
		return nil, storeError(err)
	}
	turn := flock.New(s.path(turnFile))
	if _, err := turn.TryLockContext(ctx, 20*time.Millisecond); ctx.Err() != nil {
		turn.Close()
		return nil, context.Cause(ctx)
	} else if err != nil {
		return nil, storeError(err)
	}
	// The time tells tidy which stores are in use.
	_ = os.Chtimes(turn.Path(), time.Time{}, time.Now())
	return turn, nil
}

// write makes the store if need be, and runs do as its only writer.
func (s store) write(ctx context.Context, do func() error) error {
	turn, err := s.lock(ctx)
	if err != nil {
		return err
	}
	defer turn.Close()
	if s.idLength() == 0 {
		if err := s.create(ctx); err != nil {
			return err
		}
	}
	s.sweep()
	if err := do(); err != nil {
		return s.cleanUpAfter(err)
	}
	s.tidy(ctx, time.Now())
	return nil
}

// cleanUpAfter removes the half of a pack that a failed git has left, which may be what fills the disk.
// It returns the failure, as syscall.ENOSPC if the disk was full: git's words for that could also be the remote's.
func (s store) cleanUpAfter(failure error) error {
	const nextToNothing = 2 << 20
	free, err := system.FreeSpace(s.dir)
	s.sweep()
	if err == nil && free < nextToNothing && exitCode(failure) > 0 {
		return storeError(syscall.ENOSPC)
	}
	return failure
}

// create writes the config last, so that a store that was half made is made again.
func (s store) create(ctx context.Context) error {
	// Only its ids show which hash a remote uses. Most have a HEAD, which spares listing the rest.
	out, err := s.list(ctx, "HEAD")
	if err == nil && out == "" {
		out, err = s.list(ctx)
	}
	if err != nil {
		return err
	}
	length := 0
	for line := range strings.Lines(out) {
		if id, _, _ := strings.Cut(line, "\t"); isID(id) {
			length = len(id)
		}
	}
	if length == 0 {
		return fmt.Errorf("%s is empty: %w", s.location, ErrGone)
	}
	for _, name := range []string{"config", "HEAD", "refs", "packed-refs", "shallow", "objects"} {
		err = errors.Join(err, os.RemoveAll(s.path(name)))
	}
	err = errors.Join(err, os.MkdirAll(s.path("refs"), 0o700), os.MkdirAll(s.path("objects/pack"), 0o700),
		os.WriteFile(s.path("HEAD"), []byte("ref: refs/heads/none\n"), 0o600),
		os.WriteFile(s.path(tidiedFile), nil, 0o600))
	if err == nil {
		err = os.WriteFile(s.path("config"), []byte(s.config(length)), 0o600)
	}
	return storeError(err)
}

// heal runs do, and runs it again if git failed in a way that damage would explain.
func (s store) heal(ctx context.Context, do func() error) error {
	err := do()
	failed := exitCode(err) > 0 || errors.Is(err, errUnreadable)
	if !failed || fault.IsMistake(err) || says(err, saysUnreachable) || says(err, saysDenied) {
		return err
	}
	turn, err := s.lock(ctx)
	if err != nil {
		return err
	}
	// Unlike fsck, this does not mind the malformed commits that old repositories have.
	// It complains of some damaged objects without failing.
	complaints, err := s.local().command(ctx, "rev-list", "--all", "--verify-objects", "--quiet").CombinedOutput()
	if ctx.Err() == nil && (len(complaints) > 0 || err != nil) {
		os.Remove(s.path("config"))
	}
	turn.Close()
	// If the store is sound, another call may have just replaced it.
	return do()
}

// use runs read, perhaps twice, while the store has a commit.
func (s store) use(ctx context.Context, commit string, read func() error) error {
	return s.heal(ctx, func() error {
		if err := s.need(ctx, commit); err != nil {
			return err
		}
		return read()
	})
}

// need waits for no writer if the commit is already kept.
func (s store) need(ctx context.Context, commit string) error {
	if !isID(commit) {
		return fault.Mistake(fmt.Errorf("%q is not a full commit id of %s", commit, s.location),
			"give all of its digits, in lower case")
	}
	if s.idLength() == 0 || s.ref(ctx, keptRef(commit, time.Now())) == "" {
		if err := s.write(ctx, func() error { return s.bring(ctx, commit) }); err != nil {
			return s.missing(err)
		}
	}
	return s.missing(s.requireCommit(ctx, commit))
}

// ref returns what exactly that ref points at, or "". rev-parse would also take a tag of that name.
func (s store) ref(ctx context.Context, name string) string {
	id, _ := s.local().line(ctx, "show-ref", "--verify", "--hash", name)
	return id
}

func (s store) requireCommit(ctx context.Context, id string) error {
	kind, err := s.local().line(ctx, "cat-file", "-t", id)
	if err == nil && kind != "commit" {
		err = fmt.Errorf("%s of %s is a %s: %w", id, s.location, kind, ErrGone)
	}
	return err
}

// The methods below are for the writer.

func (s store) fetch(ctx context.Context, options []string, refspecs ...string) error {
	command := []string{
		"fetch", "--progress", "--no-tags", "--no-recurse-submodules", "--no-write-fetch-head", "--update-shallow",
	}
	_, err := s.call(ctx, s.dir, append(command, options...), refspecs...)
	return err
}

// sync copies the remote's branches and tags. Git prunes first, which makes room for foo/bar where foo was.
func (s store) sync(ctx context.Context, more ...string) error {
	options := []string{"--prune"}
	if _, err := os.Stat(s.path("shallow")); err == nil && !s.own {
		options = append(options, "--unshallow")
	}
	return s.fetch(ctx, options, append(more, "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*")...)
}

// bring keeps an object. Git asks the remote only if some of it is not here.
func (s store) bring(ctx context.Context, id string) error {
	gone := fmt.Errorf("%s in %s: %w", id, s.location, ErrGone)
	if len(id) != s.idLength() {
		return gone
	}
	var options []string
	if !s.own {
		// Nothing reads the history of a submodule or an include.
		if here, _ := s.local().findCommit(ctx, id); here == "" {
			options = []string{"--depth=1"}
		}
	}
	refspec := "+" + id + ":" + keptRef(id, time.Now())
	err := s.fetch(ctx, options, refspec)
	if says(err, saysAbsent) || err != nil && strings.Contains(err.Error(), "does not support shallow") {
		// Some servers send only what a branch or a tag leads to, and only with its history.
		err = s.sync(ctx)
		if err == nil {
			err = s.fetch(ctx, nil, refspec)
		}
	}
	if says(err, saysAbsent) {
		return gone
	}
	return err
}
