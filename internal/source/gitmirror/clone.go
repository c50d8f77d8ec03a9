package gitmirror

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
	"github.com/ingot-ci/ingot/internal/source/gitcmd"
	"github.com/ingot-ci/ingot/internal/source/gitrepo"
	"github.com/ingot-ci/ingot/internal/system"
)

// A clone has these entries beside git's own files.
const (
	// lockFile is the write lock. Its mtime is the clone's last write.
	lockFile = "turn"
	// gcStampFile has the time of the last garbage collection as its mtime.
	gcStampFile = "tidied"
	// dependenciesFolder holds the clones of submodules and includes, inside the project's clone.
	dependenciesFolder = "others"
)

const (
	lockRetryDelay = 20 * time.Millisecond
	// minFreeSpace is the number of free bytes below which a disk counts as full.
	minFreeSpace = 2 << 20

	fullIDFix = "give all of its digits, in lower case"
)

// clone is a bare repository that copies one remote. Writers hold a lock. Readers need none, since a ref keeps each
// commit that was asked for lately.
type clone struct {
	dir    string
	remote remote
}

func (c clone) path(name string) string { return filepath.Join(c.dir, name) }

func (c clone) repo() *gitrepo.Repo { return gitrepo.OpenBare(c.dir, isolatedEnv) }

// git returns a Git for the commands that need no network.
func (c clone) git() gitcmd.Git { return c.repo().Git() }

// config returns the clone's config file. The file has a hash of the remote's URL in a comment, so that the clone is
// made afresh if the URL changes.
func (c clone) config(idLength int) string {
	format := "0\n"
	if idLength == gitcmd.SHA256Length {
		format = "1\n[extensions]\n\tobjectformat = sha256\n"
	}
	urlHash := digest.SHA256.FromString(c.remote.String()).Encoded()
	return "# " + urlHash + "\n[core]\n\tbare = true\n\trepositoryformatversion = " + format
}

// idLength returns the number of digits in the clone's ids, or 0 if the clone has yet to be made.
func (c clone) idLength() int {
	config, _ := os.ReadFile(c.path("config"))
	for _, length := range []int{gitcmd.SHA1Length, gitcmd.SHA256Length} {
		if string(config) == c.config(length) {
			return length
		}
	}
	return 0
}

func (c clone) exists() bool { return c.idLength() != 0 }

// diskError explains a failure to write a clone.
func diskError(err error) error {
	return fault.WithFix(fmt.Errorf("cannot keep a copy of a repository: %w", err),
		"make the folder writable, or free some space")
}

// lock waits for the write lock, which the caller must close.
func (c clone) lock(ctx context.Context) (*flock.Flock, error) {
	if err := os.MkdirAll(c.dir, 0o700); err != nil {
		return nil, diskError(err)
	}
	lock := flock.New(c.path(lockFile))
	_, err := lock.TryLockContext(ctx, lockRetryDelay)
	if ctx.Err() != nil {
		lock.Close()
		return nil, context.Cause(ctx)
	}
	if err != nil {
		return nil, diskError(err)
	}

	// The mtime shows removeUnusedDependencies which clones are in use.
	_ = os.Chtimes(lock.Path(), time.Time{}, time.Now())
	return lock, nil
}

// withWriteLock runs write as the clone's only writer. It first makes the clone, if that does not exist.
func (c clone) withWriteLock(ctx context.Context, write func() error) error {
	lock, err := c.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()

	if !c.exists() {
		if err := c.create(ctx); err != nil {
			return err
		}
	}
	c.removeLeftovers()
	if err := write(); err != nil {
		return c.cleanUpAfter(err)
	}
	c.maintain(ctx, time.Now())
	return nil
}

// cleanUpAfter removes the partial pack that a failed git has left, which may be what fills the disk. It returns the
// failure, or syscall.ENOSPC if the disk was full. It measures the disk, because a message from git about a full disk
// could also be about the remote's.
func (c clone) cleanUpAfter(failure error) error {
	free, err := system.FreeSpace(c.dir)
	wasFull := err == nil && free < minFreeSpace
	c.removeLeftovers()
	if wasFull && gitcmd.ExitCode(failure) > 0 {
		return diskError(syscall.ENOSPC)
	}
	return failure
}

// create makes an empty clone, in place of whatever its folder has of an earlier one.
func (c clone) create(ctx context.Context) error {
	idLength, err := c.remoteIDLength(ctx)
	if err != nil {
		return err
	}
	if err := c.initialize(idLength); err != nil {
		return diskError(err)
	}
	return nil
}

// remoteIDLength finds out which hash the remote uses. Only the length of its ids shows that.
func (c clone) remoteIDLength(ctx context.Context) (int, error) {
	// Most remotes have a HEAD, which spares listing all refs.
	listing, err := c.remote.listRefs(ctx, "HEAD")
	if err != nil {
		return 0, err
	}
	if listing == "" {
		listing, err = c.remote.listRefs(ctx)
		if err != nil {
			return 0, err
		}
	}

	length := 0
	for line := range strings.Lines(listing) {
		id, _, _ := strings.Cut(line, "\t")
		if gitcmd.IsID(id) {
			length = len(id)
		}
	}
	if length == 0 {
		return 0, fmt.Errorf("%s is empty: %w", c.remote, ErrGone)
	}
	return length, nil
}

// initialize removes the config first and writes it last, so that a clone that was half made does not count as one.
func (c clone) initialize(idLength int) error {
	for _, name := range []string{"config", "HEAD", "refs", "packed-refs", "shallow", "objects"} {
		if err := os.RemoveAll(c.path(name)); err != nil {
			return err
		}
	}
	for _, folder := range []string{"refs", "objects/pack"} {
		if err := os.MkdirAll(c.path(folder), 0o700); err != nil {
			return err
		}
	}
	if err := os.WriteFile(c.path("HEAD"), []byte("ref: refs/heads/none\n"), 0o600); err != nil {
		return err
	}
	if err := os.WriteFile(c.path(gcStampFile), nil, 0o600); err != nil {
		return err
	}
	return os.WriteFile(c.path("config"), []byte(c.config(idLength)), 0o600)
}

// withRepair runs action. If action fails in a way that a damaged clone would explain, withRepair checks the clone,
// discards it if it is damaged, and runs action once more.
func (c clone) withRepair(ctx context.Context, action func() error) error {
	err := action()
	if !mayBeDamage(err) {
		return err
	}
	if err := c.discardIfDamaged(ctx); err != nil {
		return err
	}
	// Retry even if the clone is intact, since another call may have just replaced a damaged one.
	return action()
}

// mayBeDamage reports whether a damaged clone could have caused err.
func mayBeDamage(err error) bool {
	if gitcmd.ExitCode(err) <= 0 && !errors.Is(err, gitcmd.ErrUnreadableObject) {
		return false
	}
	isRemoteFailure := gitcmd.FailedWith(err, gitcmd.Unreachable) || gitcmd.FailedWith(err, gitcmd.Denied)
	return !isRemoteFailure && !fault.IsMistake(err)
}

// discardIfDamaged verifies all objects. It removes the config of a damaged clone, so that the next writer makes the
// clone again.
func (c clone) discardIfDamaged(ctx context.Context) error {
	lock, err := c.lock(ctx)
	if err != nil {
		return err
	}
	defer lock.Close()

	// Unlike fsck, rev-list does not mind the malformed commits that old repositories have. It complains of some
	// damaged objects without failing.
	complaints, err := c.git().Command(ctx, "rev-list", "--all", "--verify-objects", "--quiet").CombinedOutput()
	isDamaged := err != nil || len(complaints) > 0
	if isDamaged && ctx.Err() == nil {
		os.Remove(c.path("config"))
	}
	return nil
}

// withCommit makes sure that the clone has a commit, and runs read. After a repair, it runs read a second time.
func (c clone) withCommit(ctx context.Context, commit string, read func() error) error {
	return c.withRepair(ctx, func() error {
		if err := c.ensureCommit(ctx, commit); err != nil {
			return err
		}
		return read()
	})
}

// ensureCommit fetches a commit. It waits for no writer if the commit has been asked for today.
func (c clone) ensureCommit(ctx context.Context, commit string) error {
	if !gitcmd.IsID(commit) {
		return fault.Mistake(fmt.Errorf("%q is not a full commit id of %s", commit, c.remote), fullIDFix)
	}
	isKept := c.exists() && c.readRef(ctx, keptRef(commit, time.Now())) != ""
	if !isKept {
		err := c.withWriteLock(ctx, func() error { return c.fetchObject(ctx, commit) })
		if err != nil {
			return c.remote.explainGone(err)
		}
	}
	return c.remote.explainGone(c.checkIsCommit(ctx, commit))
}

// readRef returns the id that a ref points at, or "". Unlike rev-parse, it does not also try a tag of the same name.
func (c clone) readRef(ctx context.Context, name string) string {
	id, _ := c.git().Line(ctx, "show-ref", "--verify", "--hash", name)
	return id
}

// checkIsCommit returns ErrGone for an object of another kind.
func (c clone) checkIsCommit(ctx context.Context, id string) error {
	kind, err := c.git().Line(ctx, "cat-file", "-t", id)
	if err != nil {
		return err
	}
	if kind != "commit" {
		return fmt.Errorf("%s of %s is a %s: %w", id, c.remote, kind, ErrGone)
	}
	return nil
}
