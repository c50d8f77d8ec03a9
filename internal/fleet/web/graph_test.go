package web

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/job"
)

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func second(n int) time.Time { return epoch.Add(time.Duration(n) * time.Second) }

// ran is a job that was executed between two seconds, or a cached one if they are equal.
func ran(name string, from, to int, needs ...string) api.JobState {
	j := api.JobState{
		Node:   api.Node{Name: name, Needs: needs},
		Status: job.Passed,
		Queued: second(from),
		Ended:  second(to),
	}
	if from != to {
		j.Began = second(from)
	}
	return j
}

func columnsOf(g graph) string {
	var columns []string
	for _, column := range g.Columns {
		var names []string
		for _, b := range column {
			if b != nil {
				names = append(names, cmp.Or(b.Name, fmt.Sprint("+", b.More)))
			}
		}
		columns = append(columns, strings.Join(names, " "))
	}
	return strings.Join(columns, " | ")
}

func TestCriticalPath(t *testing.T) {
	running := ran("ship", 9, 10, "cached", "lint")
	running.Ended = time.Time{}
	path, length := criticalPath([]api.JobState{
		ran("lint", 0, 8), ran("build", 0, 5), ran("test", 5, 9, "build"), ran("cached", 9, 9, "test"), running,
	}, second(12))
	var names []string
	for _, j := range path {
		names = append(names, j.Name)
	}
	if !slices.Equal(names, []string{"build", "test", "cached", "ship"}) || length != 12*time.Second {
		t.Errorf("got %v in %v", names, length)
	}
	if path, _ := criticalPath([]api.JobState{ran("cached", 1, 1)}, second(2)); path != nil {
		t.Errorf("a run that executed nothing has the path %v", path)
	}
}

func TestLayoutPutsJobsNearTheirNeeds(t *testing.T) {
	jobs := []api.JobState{
		ran("a", 0, 1), ran("b", 0, 2), ran("after-b", 2, 3, "b"), ran("after-a", 1, 2, "a"),
		ran("end", 3, 4, "after-b", "b", "a"),
	}
	path, _ := criticalPath(jobs, second(4))
	g := layOut(jobs, path)
	if got := columnsOf(g); got != "a b | after-a after-b | end" {
		t.Errorf("got %s", got)
	}
	// The edge from b to end is implied, and that from a passes between the rows.
	want := []edge{
		{"M184 26C208 26 208 26 232 26", false}, {"M184 26C208 26 208 58 232 58H416C440 58 440 26 464 26", false},
		{"M184 90C208 90 208 90 232 90", true}, {"M416 90C440 90 440 26 464 26", true},
	}
	if !slices.Equal(g.Edges, want) {
		t.Errorf("got %v", g.Edges)
	}
}

func TestAThousandJobsKeepWhatMattersInSight(t *testing.T) {
	jobs := []api.JobState{ran("start", 0, 1)}
	end := ran("end", 9, 10)
	for i := range 1000 {
		jobs = append(jobs, ran(fmt.Sprint("t", i), 1, 2, "start"))
		end.Needs = append(end.Needs, fmt.Sprint("t", i))
	}
	jobs[501].Status = job.Failed
	jobs[901].Ended = second(9)
	jobs = append(jobs, end)
	path, _ := criticalPath(jobs, second(10))
	if g := layOut(jobs, path); columnsOf(g) != "start | t0 t1 t2 t3 t4 t500 t900 +993 | end" ||
		len(g.Edges) != 2*maxRows {
		t.Errorf("got %s with %d edges", columnsOf(g), len(g.Edges))
	}
	var names []string
	for _, l := range newTimeline(stretch{epoch, second(10)}, jobs, path, 4).Lanes {
		names = append(names, l.Name)
	}
	if !slices.Equal(names, []string{"start", "t500", "t900", "end"}) {
		t.Errorf("the timeline has %v", names)
	}
}

func TestTimelineShortensALongPause(t *testing.T) {
	const night = 36000
	deploy := ran("deploy", night, night+40, "build")
	deploy.Queued = second(40)
	got := newTimeline(stretch{epoch, deploy.Ended}, []api.JobState{ran("build", 0, 40), deploy}, nil, 10)
	if len(got.Pauses) != 1 || *got.Lanes[0].Work != (bar{"0.00%", "44.44%"}) ||
		*got.Lanes[1].Wait != *got.Pauses[0] || *got.Lanes[1].Work != (bar{"55.56%", "44.44%"}) {
		t.Errorf("got %v, %v, %v", got.Pauses, got.Lanes[0].Work, got.Lanes[1].Work)
	}
}
