package server

import (
	"cmp"
	"maps"
	"slices"

	"github.com/ingot-ci/ingot/cache/why"
	"github.com/ingot-ci/ingot/internal/fleet/database"
)

// What explains why a job runs is read when the run begins and written when it ends, as each job asks several times.

func (c *coordinator) pageEntry(job string) string {
	return "executions.v1 " + c.namespace().ScopeName() + " " + job
}

func (c *coordinator) readNotebook() error {
	names := make([]string, len(c.Plan.JobNames))
	for i, job := range c.Plan.JobNames {
		names[i] = c.pageEntry(job)
	}
	entries, err := c.db.Cache().Entries(c.life, c.Run.Project, names...)
	pages := map[string][]byte{}
	for _, job := range c.Plan.JobNames {
		pages[job] = entries[c.pageEntry(job)]
	}
	c.notebook = why.InMemory(c.scratch, pages)
	return c.check(err)
}

func (c *coordinator) writeNotebook() error {
	pages := c.notebook.Changed()
	return c.write(func(tx database.Tx) (err error) {
		// In one order, or two runs could wait for each other's rows.
		for _, job := range slices.Sorted(maps.Keys(pages)) {
			err = cmp.Or(err, tx.Cache().PutEntry(c.life, c.Run.Project, c.pageEntry(job), pages[job]))
		}
		return err
	})
}
