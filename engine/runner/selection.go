package runner

import (
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"

	"github.com/ingot-ci/ingot/engine/sandbox"
	"github.com/ingot-ci/ingot/internal/source/glob"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/pipeline"
)

// keptModeBits is the part of a file's mode that an artifact keeps.
const keptModeBits = fs.ModeType | fs.ModePerm | fs.ModeSetuid | fs.ModeSetgid | fs.ModeSticky

// selection holds the files in a workspace that match a list of globs. All its paths start at the workspace.
type selection struct {
	files sandbox.Filesystem
	globs glob.List
	// entries holds what the globs match and the folders above it, each folder before its content. No link is followed.
	entries []archive.Entry
	// matched holds the paths of the entries that the globs match.
	matched []string
	// unmatched holds the globs that match no entry.
	unmatched []string
	// special holds the sockets, pipes and devices that match, and are left out.
	special []string
}

func selectFiles(ctx context.Context, files sandbox.Filesystem, globs []string) (*selection, error) {
	s := &selection{files: files, globs: glob.Compile(globs)}
	err := s.addChildren(ctx, ".")
	workspaceIsGone := len(s.entries) == 0 && errors.Is(err, fs.ErrNotExist)
	if err != nil && !workspaceIsGone {
		return nil, err
	}

	for i, pattern := range s.globs {
		if !pattern.Negated && !slices.ContainsFunc(s.matched, pattern.Match) {
			s.unmatched = append(s.unmatched, globs[i])
		}
	}
	return s, nil
}

// addChildren adds all that matches below a folder.
func (s *selection) addChildren(ctx context.Context, folder string) error {
	children, err := s.files.ReadDir(ctx, path.Join(pipeline.Workspace, folder))
	if err != nil {
		return err
	}
	for _, child := range children {
		entry := archive.Entry{Path: path.Join(folder, child.Name), Mode: child.Mode & keptModeBits}
		switch {
		case entry.Mode.IsDir() && s.globs.Reaches(entry.Path):
			err = s.addFolder(ctx, entry)
		case s.globs.Match(entry.Path):
			err = s.addFile(ctx, entry, child)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addFolder adds a folder if it matches, or if anything below it does.
func (s *selection) addFolder(ctx context.Context, folder archive.Entry) error {
	position := len(s.entries)
	s.entries = append(s.entries, folder)
	if err := s.addChildren(ctx, folder.Path); err != nil {
		return err
	}

	isEmpty := len(s.entries) == position+1
	switch {
	case s.globs.Match(folder.Path):
		s.matched = append(s.matched, folder.Path)
	case isEmpty:
		s.entries = s.entries[:position]
	}
	return nil
}

// addFile adds a file or link that matches.
func (s *selection) addFile(ctx context.Context, entry archive.Entry, listed sandbox.File) error {
	switch {
	case entry.Mode.Type() == fs.ModeSymlink:
		entry.Link = listed.Link
	case !entry.Mode.IsRegular():
		s.special = append(s.special, entry.Path)
		return nil
	case listed.Link != "":
		// A listing gives the size for only the first of several hard links.
		file, err := s.files.Stat(ctx, path.Join(pipeline.Workspace, entry.Path))
		if err != nil {
			return err
		}
		entry.Size = file.Size
	default:
		entry.Size = listed.Size
	}
	s.entries = append(s.entries, entry)
	s.matched = append(s.matched, entry.Path)
	return nil
}
