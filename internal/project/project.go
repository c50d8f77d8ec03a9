// Package project finds a pipeline file, and the lock and source that go with it.
package project

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/ingot-ci/ingot/internal/system/atomicfile"

	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/fault"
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

// name is how messages refer to a file: from the root where it lies below it.
func (p Project) name(file string) string {
	if rel, err := filepath.Rel(p.Root, file); err == nil && filepath.IsLocal(rel) {
		return filepath.ToSlash(rel)
	}
	return file
}

// read stops one byte past the limit, so that a huge file is refused at once.
func (p Project) read(path string) ([]byte, error) {
	file, err := os.Open(path)
	var data []byte
	if err == nil {
		defer file.Close()
		data, err = io.ReadAll(io.LimitReader(file, pipeline.MaxFileSize+1))
	}
	if err != nil {
		return nil, fault.Mistake(fmt.Errorf("cannot read %s: %w", p.name(path), cause(err)), "")
	}
	return data, nil
}

// Load reads the pipeline, and fills in the source's file and folder.
func (p Project) Load(source pipeline.Source) (*pipeline.Plan, pipeline.Problems, error) {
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
	plan, problems := pipeline.Load(source)
	return plan, problems, nil
}

// In returns the same project in a copy of its root.
func (p Project) In(root string) (Project, error) {
	if filepath.IsAbs(p.Name()) {
		return p, fault.Mistake(fmt.Errorf("%s lies outside the project, and so is in none of its commits", p.File), "")
	}
	return Project{Root: root, File: filepath.Join(root, p.Name())}, nil
}

// Name returns how messages refer to the pipeline file.
func (p Project) Name() string { return p.name(p.File) }

// LockName returns how messages refer to the lock.
func (p Project) LockName() string { return p.name(p.LockFile()) }

// LockFile is named after the pipeline, so that two in one folder keep their own pins.
func (p Project) LockFile() string {
	return strings.TrimSuffix(strings.TrimSuffix(p.File, ".yml"), ".yaml") + ".lock"
}

// ReadLock returns an empty lock where there is no file.
func (p Project) ReadLock() (*images.Lock, error) {
	data, err := p.read(p.LockFile())
	if errors.Is(err, fs.ErrNotExist) {
		return &images.Lock{}, nil
	} else if err != nil {
		return nil, err
	}
	var lock *images.Lock
	if len(data) > pipeline.MaxFileSize {
		err = fmt.Errorf("%s is larger than 1 MiB", p.LockName())
	} else {
		lock, err = images.ParseLock(p.LockName(), data)
	}
	if err != nil {
		return nil, fault.Mistake(err, "repair it, or delete it and run `ingot lock`")
	}
	return lock, nil
}

// WriteLock replaces the lock in one move.
func (p Project) WriteLock(lock *images.Lock) error {
	if err := atomicfile.WriteFile(p.LockFile(), lock.Marshal(), 0o666); err != nil {
		return fault.Writing(p.LockFile(), fmt.Errorf("cannot write %s: %w", p.LockName(), cause(err)))
	}
	return nil
}
