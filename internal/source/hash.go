package source

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"
	"syscall"

	"github.com/opencontainers/go-digest"
	"golang.org/x/sync/errgroup"

	"github.com/ingot-ci/ingot/internal/fault/panics"
)

const (
	copyBufferSize = 64 << 10
	// hashBatchSize is how many files one goroutine hashes with one buffer.
	hashBatchSize = 64
)

// ErrChanged is the error for a file that was edited between listing, hashing and packing it. A fresh Tree may succeed.
var ErrChanged = errors.New("changed while ingot was reading it")

func changedError(entry *file) error {
	return fmt.Errorf("%s %w", entry.path, ErrChanged)
}

// setID identifies a Set by its place in memory. Jobs with the same globs share a Set, and so an ID.
type setID struct {
	first  *int32
	length int
}

func (s Set) id() setID {
	if len(s) == 0 {
		return setID{}
	}
	return setID{first: &s[0], length: len(s)}
}

// Digest identifies the paths, modes and contents of a set. Each file is read once, however many sets hold it, and not
// at all if the stat cache has its hash.
func (t *Tree) Digest(ctx context.Context, set Set) (digest.Digest, error) {
	if known, found := t.digests[set.id()]; found {
		return known, nil
	}

	var unhashed Set
	for _, i := range set {
		if !t.files[i].hashed {
			unhashed = append(unhashed, i)
		}
	}
	if err := t.hashFiles(ctx, unhashed); err != nil {
		return "", err
	}
	for _, i := range unhashed {
		t.markCacheable(&t.files[i])
	}

	digester := digest.SHA256.Digester()
	_ = t.WriteListing(set, digester.Hash())
	sum := digester.Digest()
	t.digests[set.id()] = sum
	return sum, nil
}

// hashFiles hashes the files of a set on all cores.
func (t *Tree) hashFiles(ctx context.Context, set Set) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for batch := range slices.Chunk(set, hashBatchSize) {
		group.Go(panics.Guard(func() error { return t.hashBatch(ctx, batch) }))
	}
	return group.Wait()
}

func (t *Tree) hashBatch(ctx context.Context, batch Set) error {
	buffer := make([]byte, copyBufferSize)
	for _, i := range batch {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := t.hashFile(&t.files[i], buffer); err != nil {
			return err
		}
	}
	return nil
}

func (t *Tree) hashFile(entry *file, buffer []byte) error {
	if entry.mode == linkMode {
		target, err := t.readLink(entry)
		if err != nil {
			return err
		}
		entry.linkTarget = target
		entry.sum = sha256.Sum256([]byte(target))
		entry.hashed = true
		return nil
	}

	size, sum, err := t.copyAndHash(io.Discard, entry, buffer)
	if err != nil {
		return err
	}
	entry.size = size
	entry.sum = sum
	entry.hashed = true
	return nil
}

func (t *Tree) readLink(link *file) (string, error) {
	target, err := os.Readlink(t.diskPath(link.path))
	if err != nil {
		return "", readError(link, err)
	}
	return target, nil
}

// copyAndHash copies a regular file to w, and returns the size and hash of what it has copied. If the file is already
// hashed, it copies no more than the size that was hashed.
func (t *Tree) copyAndHash(w io.Writer, entry *file, buffer []byte) (size int64, sum [sha256.Size]byte, err error) {
	opened, err := os.OpenFile(t.diskPath(entry.path), readFlags, 0)
	if err != nil {
		return 0, sum, readError(entry, err)
	}
	defer opened.Close()

	// The struct hides the file's WriteTo method, with which io.CopyBuffer would ignore the buffer.
	var content io.Reader = struct{ io.Reader }{opened}
	if entry.hashed {
		content = io.LimitReader(content, entry.size)
	}
	hash := sha256.New()
	size, err = io.CopyBuffer(io.MultiWriter(hash, w), content, buffer)
	entry.keptStat = hasStat(opened, entry.stat)
	if errors.Is(err, syscall.EISDIR) {
		return 0, sum, changedError(entry)
	}
	if err != nil {
		return 0, sum, err
	}
	return size, [sha256.Size]byte(hash.Sum(nil)), nil
}

// checkSum returns ErrChanged if a file that is hashed has just been read with another hash. The stat cache then drops
// the file, since its stat has not shown the change.
func (f *file) checkSum(sum [sha256.Size]byte) error {
	if sum == f.sum {
		return nil
	}
	f.cacheable = false
	return changedError(f)
}

// readError explains why a listed file cannot be opened. It is ErrChanged if the file is gone or of another kind.
func readError(entry *file, err error) error {
	isOtherKind := errors.Is(err, syscall.ELOOP) || errors.Is(err, syscall.EISDIR) || errors.Is(err, syscall.EINVAL)
	if isGone(err) || isOtherKind {
		return changedError(entry)
	}
	return unreadableError(err)
}
