package database

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// A run that has ended is listed under each filter that selects it, so a page is one range of one index,
// however rare its runs are. Those that have not ended are few, and are searched.

// facet is a hash of some texts, as they come back from JSON.
func facet(texts ...string) int64 {
	var joined []byte
	for _, text := range texts {
		joined = append(append(joined, string([]rune(text))...), 0xff)
	}
	sum := sha256.Sum256(joined)
	return int64(binary.BigEndian.Uint64(sum[:]))
}

func refOf(run api.Run) string {
	if run.Commit.Number != 0 {
		return fmt.Sprint("#", run.Commit.Number)
	}
	return cmp.Or(run.Commit.Tag, run.Commit.Branch)
}

// listingsOf returns a run's ID and its facets, and the placeholders of those.
func listingsOf(run api.Run) (args []any, marks []string) {
	args = []any{run.ID}
	for _, project := range []string{"", run.Project} {
		for _, status := range []string{"", string(run.Status)} {
			for _, ref := range slices.Compact([]string{"", refOf(run)}) {
				for _, event := range slices.Compact([]string{"", run.Event}) {
					args = append(args, facet(project, status, ref, event))
					marks = append(marks, fmt.Sprint("$", len(args)))
				}
			}
		}
	}
	return args, marks
}

func (tx Tx) list(ctx context.Context, run api.Run) error {
	args, marks := listingsOf(run)
	return tx.do(ctx, "INSERT INTO listings (run, facet) VALUES ($1, "+strings.Join(marks,
		"), ($1, ")+") ON CONFLICT DO NOTHING", args...)
}

func (tx Tx) unlist(ctx context.Context, run api.Run) error {
	args, marks := listingsOf(run)
	return tx.do(ctx, "DELETE FROM listings WHERE run = $1 AND facet IN ("+strings.Join(marks, ", ")+")", args...)
}

// listAll is for runs that have all ended.
func (tx Tx) listAll(ctx context.Context) error {
	for last := ""; ; {
		runs, err := all(ctx, tx, asJSON[api.Run], "SELECT data FROM runs WHERE id > $1 ORDER BY id LIMIT 1000", last)
		if err != nil || len(runs) == 0 {
			return err
		}
		for _, run := range runs {
			if err := tx.list(ctx, run); err != nil {
				return err
			}
			last = run.ID
		}
	}
}

// unforeseen is a limit that PostgreSQL's planner cannot see. It then follows the index, and does not sort all rows that it takes to be few.
func unforeseen(placeholder string) string {
	return " LIMIT (SELECT CAST(" + placeholder + " AS BIGINT))"
}

type listed struct {
	id      string
	data    []byte
	waiting bool
}

func listedColumns(l *listed) []any { return []any{&l.id, &l.data, &l.waiting} }

// Runs returns the latest of some projects, or with nil of all. The filter's own project does not count, and its limit must be set.
func (tx Tx) Runs(ctx context.Context, projects []string, filter api.RunFilter) (list api.RunList, err error) {
	if projects == nil {
		projects = []string{""}
	}
	// An ID starts with a digit.
	filter.Before = cmp.Or(filter.Before, "z")
	var page []listed
	for _, project := range projects {
		found, err := tx.runsOf(ctx, project, filter)
		if err != nil {
			return list, err
		}
		page = append(page, found...)
		slices.SortStableFunc(page, func(a, b listed) int { return cmp.Compare(b.id, a.id) })
		// One may have ended between the two queries.
		page = slices.CompactFunc(page, func(a, b listed) bool { return a.id == b.id })
		page = page[:min(len(page), filter.Limit)]
	}
	list.Items = make([]api.Run, 0, len(page))
	for _, entry := range page {
		var run api.Run
		if err := json.Unmarshal(entry.data, &run); err != nil {
			return list, err
		} else if projects[0] != "" && !slices.Contains(projects, run.Project) {
			// No right rests on so short a hash.
			continue
		}
		list.Items = append(list.Items, run)
		if entry.waiting {
			list.Waiting = append(list.Waiting, run.ID)
		}
	}
	return list, nil
}

func (tx Tx) runsOf(ctx context.Context, project string, f api.RunFilter) (found []listed, err error) {
	unfinished := f.Status == api.Running || f.Status == api.Waiting
	if unfinished || f.Status == "" {
		const waits = "(held OR EXISTS (SELECT 1 FROM deployments WHERE run = unfinished.id AND status = 'waiting'))"
		// The inner limit keeps the filters from leading a planner to an index of all runs.
		found, err = all(ctx, tx, listedColumns, "SELECT id, (SELECT data FROM runs WHERE id = unfinished.id), "+waits+`
			FROM (SELECT id, project, ref, event, held FROM runs WHERE finished = 0 LIMIT 1000000000) AS unfinished
			WHERE id < $1 AND $2 IN ('', project) AND (ref = $3 OR $4) AND (event = $5 OR $6) AND ($7 OR `+
			waits+") ORDER BY id DESC LIMIT $8",
			f.Before, project, facet(f.Ref), f.Ref == "", facet(f.Event), f.Event == "", f.Status != api.Waiting,
			f.Limit)
	}
	if err != nil || unfinished {
		return found, err
	}
	ended, err := all(ctx, tx, listedColumns,
		"SELECT run, (SELECT data FROM runs WHERE id = run), FALSE FROM listings WHERE facet = $1 AND run < $2 ORDER BY run DESC"+unforeseen("$3"),
		facet(project, string(f.Status), f.Ref, f.Event), f.Before, f.Limit)
	return append(ended, found...), err
}
