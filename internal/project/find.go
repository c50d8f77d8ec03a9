package project

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
)

// DefaultFiles holds the names under which a pipeline is found. The first is the usual one.
var DefaultFiles = []string{"ingot.yml", "ingot.yaml"}

// ErrNoPipeline is the error for a folder or a commit that has no pipeline file.
var ErrNoPipeline = errors.New("there is no ingot.yml")

// Find looks for the pipeline in dir and, as git does, in the folders above it, up to the top of the checkout.
// If file is not empty, it names the pipeline relative to dir, and dir is the root. An empty dir is the working
// directory. With ErrNoPipeline, Find also returns the project that a new pipeline in dir would make.
func Find(dir, file string) (Project, error) {
	start, err := realPath(dir)
	if err != nil {
		return Project{}, fault.Mistake(fmt.Errorf("cannot use the folder %s: %w", dir, cause(err)), "")
	}
	if filepath.IsAbs(file) {
		return Project{Root: start, File: file}, nil
	}
	if file != "" {
		return Project{Root: start, File: filepath.Join(start, file)}, nil
	}

	for _, root := range candidateRoots(start) {
		found := DefaultFilesIn(root)
		if len(found) > 1 {
			err := fmt.Errorf("%s has both %s", root, strings.Join(found, " and "))
			return Project{}, fault.Mistake(err, "remove one, or pick one with -f")
		}
		if len(found) == 1 {
			return Project{Root: root, File: filepath.Join(root, found[0])}, nil
		}
	}

	absent := Project{Root: start, File: filepath.Join(start, DefaultFiles[0])}
	return absent, fault.Mistake(fmt.Errorf("%w in %s", ErrNoPipeline, start),
		"write one with `ingot init`, or name the folder with -C or the file with -f")
}

// FindInCommit looks for the pipeline in dir, which holds the files of a commit that is not trusted. It takes file
// or, if that is empty, the one of DefaultFiles that exists. It refuses a pipeline or a lock that is a link to
// anything outside dir, so that a commit cannot make a server read a file of its own.
func FindInCommit(dir, file, commit string) (Project, error) {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return Project{}, err
	}
	defer root.Close()

	if file == "" {
		names := DefaultFilesIn(dir)
		// Picking one of the files could pass the commit without running the jobs of the other.
		if len(names) > 1 {
			err := fmt.Errorf("commit %.12s has both %s", commit, strings.Join(names, " and "))
			return Project{}, fault.Mistake(err, "remove one")
		}
		file = DefaultFiles[0]
		if len(names) == 1 {
			file = names[0]
		}
	}
	if _, err := root.Lstat(file); errors.Is(err, fs.ErrNotExist) {
		return Project{}, fault.Mistake(fmt.Errorf("%w in commit %.12s", ErrNoPipeline, commit), "")
	}

	found := Project{Root: dir, File: filepath.Join(dir, file)}
	for _, name := range []string{found.Name(), found.LockName()} {
		_, err := root.Stat(name)
		mayBeAbsent := name != file && errors.Is(err, fs.ErrNotExist)
		if err != nil && !mayBeAbsent {
			err := fmt.Errorf("%s is a link that leads to no file of the commit", name)
			return Project{}, fault.Mistake(err, "")
		}
	}
	return found, nil
}

// DefaultFilesIn returns those of DefaultFiles that exist in dir.
func DefaultFilesIn(dir string) []string {
	var found []string
	for _, name := range DefaultFiles {
		if exists(filepath.Join(dir, name)) {
			found = append(found, name)
		}
	}
	return found
}

// candidateRoots returns start and the folders above it, up to the top of its checkout. Outside a checkout it returns
// start alone, because a stray file in /tmp must not become the pipeline.
func candidateRoots(start string) []string {
	var folders []string
	for dir := start; ; dir = filepath.Dir(dir) {
		folders = append(folders, dir)
		if exists(filepath.Join(dir, ".git")) {
			return folders
		}
		if dir == filepath.Dir(dir) {
			return folders[:1]
		}
	}
}

// realPath returns the absolute path of an existing folder, without links.
func realPath(dir string) (string, error) {
	absolute, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}
