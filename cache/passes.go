package cache

import (
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/store/cas"
)

// Work is what a run was asked to do, apart from its files. A job stands in only for one of the same Work.
type Work struct {
	// Folder is the root of the source.
	Folder     string
	Parameters map[string]string
	Vars       map[string]string
	// Demand takes the place of those two, and identifies only what they have made of one job.
	Demand   digest.Digest
	Platform string
	Push     bool
}

func (c *Cache) passRecord(run string, work Work, name string) cas.Record {
	// fmt prints a map in the order of its keys.
	settings := fmt.Sprintf("%q %q %q %q %t", work.Parameters, work.Vars, work.Demand, work.Platform, work.Push)
	return c.store.Record("passes.v1", c.groupNamespace().Name(run, work.Folder, settings, name))
}

// NotePass records that a run has passed a job. If that fails, an older run takes the work for undone.
func (c *Cache) NotePass(run string, work Work, name string) {
	_ = c.passRecord(run, work, name).Write(nil)
}

// HasPassed reports whether NotePass was called with the same values.
func (c *Cache) HasPassed(run string, work Work, name string) bool {
	_, found := c.passRecord(run, work, name).Read()
	return found
}
