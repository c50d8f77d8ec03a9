package cache

import (
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/cas"
)

// Work identifies what a run asks of one job, apart from its files.
type Work struct {
	// Parameters identifies the values of all of the run's parameters.
	Parameters digest.Digest `json:"parameters"`
	// Settings identifies what the job runs and with which variables. It is empty while those wait for the job's needs.
	Settings digest.Digest `json:"settings,omitempty"`
}

// StandsFor reports whether a newer run's work makes an older run's needless. Each commit may
// change a job, but one that differs under other parameters may have deployed to another place.
func (w Work) StandsFor(older Work) bool {
	return w.Parameters == older.Parameters || w.Settings != "" && w.Settings == older.Settings
}

func (c *Cache) passes() cas.Table[Work] { return cas.NewTable[Work](c.store, "passes.v1") }

// NotePass records that a run in a folder has passed a job. If that fails, an older run takes the work for undone.
func (c *Cache) NotePass(run, folder, name string, work Work) {
	_ = c.passes().Set(c.groupNamespace().Name(run, folder, name), work)
}

// HasPassed reports whether a run in a folder has passed a job whose work stands for that of an older run.
func (c *Cache) HasPassed(run, folder, name string, older Work) bool {
	done, found := c.passes().Get(c.groupNamespace().Name(run, folder, name))
	return found && done.StandsFor(older)
}
