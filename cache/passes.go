package cache

import (
	"fmt"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/store/cas"
)

// Request is what a run asks of a job, apart from the content of the source. If a newer run has overtaken a job, its
// pass counts for the older run only if both runs made the same Request.
type Request struct {
	// Folder is the root of the source.
	Folder   string
	Platform string
	Push     bool

	// A Request has either the run's Parameters and Vars, or else the Definition.
	Parameters map[string]string
	Vars       map[string]string
	// Definition is the digest of the job's definition with the run's parameters and vars applied; see
	// engine.DefinitionDigest.
	Definition digest.Digest
}

// passRecord returns the record that exists once a run has passed a job.
func (c *Cache) passRecord(run string, request Request, name string) cas.Record {
	// fmt prints a map in the order of its keys, so equal requests give equal texts.
	settings := fmt.Sprintf("%q %q %q %q %t",
		request.Parameters, request.Vars, request.Definition, request.Platform, request.Push)
	return c.store.Record("passes.v1", c.groupNamespace().Name(run, request.Folder, settings, name))
}

// NotePass records that a run has passed a job. It ignores errors, as a missing record only makes an older run report
// that the work may not have been done.
func (c *Cache) NotePass(run string, request Request, name string) {
	_ = c.passRecord(run, request, name).Write(nil)
}

// HasPassed reports whether NotePass has been called with the same arguments.
func (c *Cache) HasPassed(run string, request Request, name string) bool {
	_, found := c.passRecord(run, request, name).Read()
	return found
}
