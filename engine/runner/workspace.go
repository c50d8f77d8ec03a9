package runner

import (
	"context"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"
	"sync"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/tonistiigi/fsutil/types"

	"github.com/ingot-ci/ingot/internal/source/glob"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/system/headroom"
	"github.com/ingot-ci/ingot/pipeline"
)

// notFound is how Linux words it, whatever system the client has.
const notFound = "no such file or directory"

// filesystem is a container's, or the workspace of a host job under the same paths.
type filesystem interface {
	ReadDir(context.Context, gateway.ReadDirRequest) ([]*types.Stat, error)
	StatFile(context.Context, gateway.StatRequest) (*types.Stat, error)
	ReadFile(context.Context, gateway.ReadRequest) ([]byte, error)
}

// left returns what the steps have left. A container's must have been solved.
func (e *execution) left() filesystem {
	if e.folder != nil {
		return e.folder
	}
	return e.files
}

// selection is what some globs find in the workspace that a step left.
type selection struct {
	files filesystem
	globs glob.List
	// entries has each folder before its content. No link is followed.
	entries []archive.Entry
	// unmatched holds the globs that select nothing.
	unmatched []string
	// special holds the sockets, pipes and devices that were left out.
	special []string
}

func selectFiles(ctx context.Context, files filesystem, globs []string) (*selection, error) {
	s := &selection{files: files, globs: glob.Compile(globs)}
	var selected []string
	err := s.walk(ctx, ".", &selected)
	// A step may have removed the workspace.
	if err != nil && len(s.entries) == 0 && strings.Contains(err.Error(), notFound) {
		err = nil
	}
	for i, pattern := range s.globs {
		if !pattern.Negated && !slices.ContainsFunc(selected, pattern.Match) {
			s.unmatched = append(s.unmatched, globs[i])
		}
	}
	return s, err
}

func (s *selection) walk(ctx context.Context, folder string, selected *[]string) error {
	children, err := s.files.ReadDir(ctx, gateway.ReadDirRequest{Path: path.Join(pipeline.Workspace, folder)})
	if err != nil {
		return err
	}
	for _, child := range children {
		const kept = fs.ModeType | fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky
		entry := archive.Entry{Path: path.Join(folder, child.Path), Mode: fs.FileMode(child.Mode) & kept}
		matches := s.globs.Match(entry.Path)
		switch {
		case entry.Mode.IsDir() && s.globs.Reaches(entry.Path):
			s.entries = append(s.entries, entry)
			before := len(s.entries)
			if err := s.walk(ctx, entry.Path, selected); err != nil {
				return err
			}
			if !matches && len(s.entries) == before {
				s.entries = s.entries[:before-1]
			}
		case !matches:
		case entry.Mode.Type() == fs.ModeSymlink:
			entry.Link = child.Linkname
			s.entries = append(s.entries, entry)
		case entry.Mode.IsRegular():
			// A listing gives the size for only the first of several hard links.
			if child.Linkname != "" {
				child, err = s.files.StatFile(ctx, gateway.StatRequest{Path: path.Join(pipeline.Workspace, entry.Path)})
				if err != nil {
					return err
				}
			}
			entry.Size = child.Size
			s.entries = append(s.entries, entry)
		default:
			s.special = append(s.special, entry.Path)
			continue
		}
		if matches {
			*selected = append(*selected, entry.Path)
		}
	}
	return nil
}

const (
	chunkSize = 512 << 10
	// readAhead chunks are in flight, which hides the round trip for small files.
	readAhead = 16
	// wholeAhead of them may be of the full size, as each takes several times that in memory.
	wholeAhead = 4
)

type chunk struct {
	data []byte
	err  error
}

// contents streams the content of entries, which must be taken in order.
type contents struct {
	chunks <-chan chan chunk
	whole  <-chan struct{}
}

// readContents reads ahead until the context ends.
func readContents(ctx context.Context, files filesystem, entries []archive.Entry) contents {
	chunks := make(chan chan chunk, readAhead)
	whole := make(chan struct{}, wholeAhead)
	go func() {
		defer close(chunks)
		for _, entry := range entries {
			// Chunks would pile up below the ballast's mark.
			if entry.Size > readAhead*chunkSize {
				dropHeadroom()
			}
			for offset := int64(0); offset < entry.Size; offset += chunkSize {
				if entry.Size-offset >= chunkSize {
					select {
					case whole <- struct{}{}:
					case <-ctx.Done():
						return
					}
				}
				result := make(chan chunk, 1)
				select {
				case chunks <- result:
				case <-ctx.Done():
					return
				}
				go func() {
					data, err := files.ReadFile(ctx, gateway.ReadRequest{
						Filename: path.Join(pipeline.Workspace, entry.Path),
						Range: &gateway.FileRange{
							Offset: int(offset),
							Length: int(min(chunkSize, entry.Size-offset)),
						},
					})
					result <- chunk{data, err}
				}()
			}
		}
	}()
	return contents{chunks, whole}
}

// copyNext writes the content of the next entry.
func (c contents) copyNext(w io.Writer, entry archive.Entry) error {
	for left := entry.Size; left > 0; left -= chunkSize {
		result, open := <-c.chunks
		if !open {
			return context.Canceled
		}
		part := <-result
		if left >= chunkSize {
			<-c.whole
		}
		if part.err != nil {
			return part.err
		}
		if int64(len(part.data)) != min(left, chunkSize) {
			return &fs.PathError{Op: "read", Path: entry.Path, Err: io.ErrUnexpectedEOF}
		}
		if _, err := w.Write(part.data); err != nil {
			return err
		}
	}
	return nil
}

var dropHeadroom = sync.OnceFunc(headroom.Drop)
