package gitrepo

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
)

// A few objects can stand for any number of files, so a tree is measured before git expands it.
var (
	fileLimit       = 1_000_000
	sizeLimit int64 = 16 << 30
)

const (
	recordLimit    = 4200
	listingLimit   = 256 << 20
	nestingLimit   = 8
	submoduleLimit = 500
)

// tally adds up a commit and its submodules.
type tally struct {
	files, folders, listing, submodules int
	size                                int64
	// stranger is true for a commit that anyone may have written.
	stranger bool
}

func tooLarge(what string) error {
	return fault.Mistake(fmt.Errorf("the commit has %s", what), "keep less in the repository and its submodules")
}

func (t *tally) add(e entry) error {
	if e.kind == "tree" {
		t.folders++
	} else {
		t.files++
	}
	t.listing += len(e.path)
	t.size += min(e.size, sizeLimit+1)
	switch {
	case max(t.files, t.folders) > fileLimit:
		return tooLarge(fmt.Sprintf("more than %d files or folders", fileLimit))
	case t.size > sizeLimit:
		return tooLarge(fmt.Sprintf("more than %d GiB of files", sizeLimit>>30))
	case t.stranger && (t.size > 1<<30 || t.files > 200_000):
		return tooLarge("more than 1 GiB or 200,000 files, which is the most for a fork")
	case t.listing > listingLimit:
		return tooLarge(fmt.Sprintf("more than %d MiB of paths", listingLimit>>20))
	}
	return nil
}

func (t *tally) addSubmodule(depth int) error {
	t.submodules++
	if t.submodules > submoduleLimit || depth > nestingLimit {
		return tooLarge(fmt.Sprintf("more than %d submodules, or some nested more than %d deep", submoduleLimit,
			nestingLimit))
	}
	return nil
}

// entry is a file, a folder or a submodule, whose kinds are blob, tree and commit.
type entry struct {
	kind, id, path string
	size           int64
}

// parseEntry reads "mode kind id size\tpath", where the size may be missing.
func parseEntry(record string) (entry, error) {
	head, name, _ := strings.Cut(record, "\t")
	fields := strings.Fields(head)
	if len(fields) < 3 {
		return entry{}, fmt.Errorf("git listed %q", record)
	}
	e := entry{kind: fields[1], id: fields[2], path: name}
	if len(fields) > 3 && e.kind == "blob" {
		size, err := strconv.ParseUint(fields[3], 10, 63)
		if err != nil {
			return e, fmt.Errorf("%w: %q has no size", errUnreadable, name)
		}
		e.size = int64(size)
	}
	return e, nil
}

// walk counts a commit's entries, and stops git at a limit. Only with visit does it learn sizes, which is slower.
func (s store) walk(ctx context.Context, commit string, total *tally, visit func(entry) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	args := []string{"ls-tree", "-r", "-t", "-z", "--full-tree"}
	if visit != nil {
		args = append(args, "--long")
	}
	cmd := s.local().command(ctx, append(args, commit)...)
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	if err := readEntries(bufio.NewReaderSize(stdout, recordLimit), total, visit); err != nil {
		cancel()
		_ = cmd.Wait()
		return err
	}
	if err := cmd.Wait(); err != nil {
		return errors.Join(context.Cause(ctx), fmt.Errorf("cannot list commit %s of %s: %w", commit, s.location, err))
	}
	return nil
}

func readEntries(in *bufio.Reader, total *tally, visit func(entry) error) error {
	for {
		record, err := in.ReadSlice(0)
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, bufio.ErrBufferFull):
			return tooLarge("a path that is longer than a file system allows")
		case err != nil:
			return err
		}
		e, err := parseEntry(string(bytes.TrimSuffix(record, []byte{0})))
		if err == nil {
			err = total.add(e)
		}
		if err == nil && visit != nil {
			err = visit(e)
		}
		if err != nil {
			return err
		}
	}
}
