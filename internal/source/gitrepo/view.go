package gitrepo

import (
	"bytes"
	"compress/zlib"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/store/archive"
)

const (
	// viewFormat must change whenever View.Pack writes something that a job could tell apart.
	viewFormat = "ingot git view 1"
	// editedMarker is the empty file that is staged to stand for the edits that git would not see in a step.
	editedMarker = ".ingot-uncommitted-changes"

	indexPath    = ".git/index"
	maxIndexSize = 2 * listingLimit
)

// View is a workspace that may have only some files of a working tree. Given the index that
// Pack writes, git calls the workspace dirty if, and only if, the working tree is.
type View struct {
	// History is the digest of the .git folder that the index is for.
	History digest.Digest
	// First is true for the view that arrives together with that folder.
	First bool
	// Present holds the paths of the workspace's source files, in order.
	Present []string
	// Edited holds, in order, the tracked files that differ from the commit in a way that
	// shows in the workspace: it has them, or would have if they had not been deleted.
	Edited []string
	// EditedElsewhere is true if any other tracked file differs from the commit.
	EditedElsewhere bool
}

// Digest identifies what Pack writes.
func (v *View) Digest() digest.Digest {
	digester := digest.SHA256.Digester()
	_, _ = fmt.Fprintln(digester.Hash(), viewFormat, v.History, v.First, v.EditedElsewhere, len(v.Present))
	for _, name := range slices.Concat(v.Present, v.Edited) {
		_, _ = io.WriteString(digester.Hash(), name+"\x00")
	}
	return digester.Digest()
}

// Pack reads the archive of a History, and writes one that is to be unpacked over it.
func (v *View) Pack(history io.Reader, w io.Writer) error {
	staged, err := readIndex(history)
	if err != nil {
		return err
	}
	isSparse := false
	for i, entry := range staged.entries {
		if !v.accountsFor(entry.path) {
			staged.entries[i].skipWorktree = true
			isSparse = true
		}
	}
	var files []gitFile
	// Only in a sparse checkout does git notice that a step has written to a file that it was to skip.
	// Later views skip no more than the first, and must keep the settings that a step has made.
	if isSparse && v.First {
		config := repositoryConfig(2*staged.newHash().Size()) + "[core]\n\tsparseCheckout = true\n"
		files = append(files, gitFile{".git/config", []byte(config)})
	}
	// A file that was added since the commit would only look untracked.
	isNew := func(name string) bool {
		_, found := staged.find(name)
		return !found
	}
	if v.EditedElsewhere || slices.ContainsFunc(v.Edited, isNew) {
		files = append(files, stageMarker(staged))
	}
	return packGitFiles(append(files, gitFile{indexPath, staged.marshal()}), w)
}

// accountsFor reports whether git is to judge a tracked file or submodule by what the workspace has there.
func (v *View) accountsFor(name string) bool {
	_, isPresent := slices.BinarySearch(v.Present, name)
	_, isEdited := slices.BinarySearch(v.Edited, name)
	next, _ := slices.BinarySearch(v.Present, name+"/")
	return isPresent || isEdited || next < len(v.Present) && strings.HasPrefix(v.Present[next], name+"/")
}

func readIndex(history io.Reader) (*index, error) {
	var found *index
	err := archive.Walk(history, func(entry archive.Entry, content io.Reader) error {
		if entry.Path != indexPath {
			return nil
		}
		data, err := io.ReadAll(io.LimitReader(content, maxIndexSize))
		if err != nil {
			return err
		}
		found, err = parseIndex(data)
		if err != nil {
			return err
		}
		// The objects follow, which may be large.
		return fs.SkipAll
	})
	switch {
	case errors.Is(err, fs.SkipAll):
		return found, nil
	case err == nil:
		return nil, errIndex
	}
	return nil, err
}

// gitFile is a file in a .git folder.
type gitFile struct {
	path    string
	content []byte
}

// stageMarker adds the marker to an index, and returns the object that holds its content.
func stageMarker(staged *index) gitFile {
	const emptyBlob, regularFile = "blob 0\x00", 0o100644
	checksum := staged.newHash()
	_, _ = io.WriteString(checksum, emptyBlob)
	marker := indexEntry{path: editedMarker, mode: regularFile, id: checksum.Sum(nil), skipWorktree: true}
	position, isTaken := staged.find(editedMarker)
	if isTaken {
		// A step has committed an earlier marker, from which this one has to differ.
		marker.mode = staged.entries[position].mode ^ 0o111
		staged.entries[position] = marker
	} else {
		staged.entries = slices.Insert(staged.entries, position, marker)
	}

	var object bytes.Buffer
	compressor := zlib.NewWriter(&object)
	_, _ = io.WriteString(compressor, emptyBlob)
	_ = compressor.Close()
	id := hex.EncodeToString(marker.id)
	return gitFile{path.Join(".git/objects", id[:2], id[2:]), object.Bytes()}
}

func packGitFiles(files []gitFile, w io.Writer) error {
	var folders []string
	for _, file := range files {
		for folder := path.Dir(file.path); folder != "."; folder = path.Dir(folder) {
			folders = append(folders, folder)
		}
	}
	slices.Sort(folders)
	out := archive.NewWriter(w)
	for _, folder := range slices.Compact(folders) {
		if err := out.Add(archive.Entry{Path: folder, Mode: fs.ModeDir | 0o755}); err != nil {
			return err
		}
	}
	for _, file := range files {
		if err := out.Add(archive.Entry{Path: file.path, Mode: 0o644, Size: int64(len(file.content))}); err != nil {
			return err
		}
		if _, err := out.Write(file.content); err != nil {
			return err
		}
	}
	return out.Close()
}
