package cache

import (
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/store/cas"
)

// Request is what a run was asked to do, apart from its files. A job stands in only for one of the same Work.
type Request struct {
	// Folder is the root of the source.
	Folder     string
	Parameters map[string]string
	Vars       map[string]string
	// Definition takes the place of those two, and identifies only what they have made of one job.
	Definition digest.Digest
	Platform   string
	Push       bool
}

func (c *Cache) passRecord(run string, work Request, name string) cas.Record {
	// fmt prints a map in the order of its keys.
	settings := fmt.Sprintf("%q %q %q %q %t", work.Parameters, work.Vars, work.Definition, work.Platform, work.Push)
	return c.store.Record("passes.v1", c.groupNamespace().Name(run, work.Folder, settings, name))
}

// NotePass records that a run has passed a job. If that fails, an older run takes the work for undone.
func (c *Cache) NotePass(run string, work Request, name string) {
	_ = c.passRecord(run, work, name).Write(nil)
}

// HasPassed reports whether NotePass was called with the same values.
func (c *Cache) HasPassed(run string, work Request, name string) bool {
	_, found := c.passRecord(run, work, name).Read()
	return found
}
