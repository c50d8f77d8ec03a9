// Package project finds a pipeline file, and reads the pipeline with its lock and its git includes. The command and
// the server both use it.
package project

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/frontend"
	"github.com/ingot-ci/ingot/internal/system/atomicfile"
	"github.com/ingot-ci/ingot/pipeline"
)

// Project is a pipeline file and the folder that is its source.
type Project struct {
	// Root is absolute, and has no links in it.
	Root string
	// File is absolute.
	File string
}

// cause drops the operation and path from an error of package os.
func cause(err error) error {
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// name returns how messages refer to a file: by its path from the root, or by its absolute path if it lies
// elsewhere.
func (p Project) name(file string) string {
	if rel, err := filepath.Rel(p.Root, file); err == nil && filepath.IsLocal(rel) {
		return filepath.ToSlash(rel)
	}
	return file
}

// read returns the content of a file. It stops one byte past the limit, so that a huge file is refused at once.
func (p Project) read(path string) ([]byte, error) {
	unreadable := func(err error) error {
		return fault.Mistake(fmt.Errorf("cannot read %s: %w", p.name(path), cause(err)), "")
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, unreadable(err)
	}
	defer file.Close()

	data, err := io.ReadAll(io.LimitReader(file, pipeline.MaxFileSize+1))
	if err != nil {
		return nil, unreadable(err)
	}
	return data, nil
}

// load reads the pipeline. It fills in the name, the content and the folder of the source.
func (p Project) load(source pipeline.Source) (frontend.Pipeline, pipeline.Problems, error) {
	data, err := p.read(p.File)
	if err != nil {
		return nil, nil, err
	}
	root, err := os.OpenRoot(p.Root)
	if err != nil {
		return nil, nil, err
	}
	defer root.Close()

	source.Name = p.Name()
	source.Data = data
	source.Files = root.FS()
	parsed, problems := frontend.Load(source)
	return parsed, problems, nil
}

// In returns the project as it is in another folder, which holds the files of one of its commits.
func (p Project) In(root string) (Project, error) {
	if filepath.IsAbs(p.Name()) {
		err := fmt.Errorf("%s lies outside the project, and so is in none of its commits", p.File)
		return Project{}, fault.Mistake(err, "")
	}
	return Project{Root: root, File: filepath.Join(root, p.Name())}, nil
}

// Name returns how messages refer to the pipeline file.
func (p Project) Name() string { return p.name(p.File) }

// LockName returns how messages refer to the lock.
func (p Project) LockName() string { return p.name(p.LockFile()) }

// LockFile returns the path of the lock. It is named after the pipeline, so that two pipelines in one folder keep
// their own pins.
func (p Project) LockFile() string {
	return strings.TrimSuffix(strings.TrimSuffix(p.File, ".yml"), ".yaml") + ".lock"
}

// ReadLock reads the lock. It returns an empty lock if there is no file.
func (p Project) ReadLock() (*images.Lock, error) {
	data, err := p.read(p.LockFile())
	if errors.Is(err, fs.ErrNotExist) {
		return &images.Lock{}, nil
	}
	if err != nil {
		return nil, err
	}

	const fix = "repair it, or delete it and run `ingot lock`"
	if len(data) > pipeline.MaxFileSize {
		return nil, fault.Mistake(fmt.Errorf("%s is larger than 1 MiB", p.LockName()), fix)
	}
	lock, err := images.ParseLock(p.LockName(), data)
	if err != nil {
		return nil, fault.Mistake(err, fix)
	}
	return lock, nil
}

// WriteLock replaces the lock. The earlier lock stays until the new one is whole.
func (p Project) WriteLock(lock *images.Lock) error {
	if err := atomicfile.WriteFile(p.LockFile(), lock.Marshal(), 0o666); err != nil {
		return fault.Writing(p.LockFile(), fmt.Errorf("cannot write %s: %w", p.LockName(), cause(err)))
	}
	return nil
}
