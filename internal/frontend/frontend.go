// Package frontend hides a pipeline's file format from the rest of Ingot. A front end parses one format into a
// Pipeline. Load chooses the front end, and every pipeline is parsed through it: from a working tree, from a commit on
// a server, and from the definition that is stored with a run.
//
// The types of package pipeline, such as Job, Position and Problem, describe a pipeline of any format.
package frontend

import "github.com/ingot-ci/ingot/pipeline"

// Load parses a pipeline with the front end for the name of its file, and reports every problem in it. The Pipeline is
// never nil, and all of its methods work despite problems. It may be run only if none of the problems is an error.
//
// A front end reads nothing but the source. A server parses a run's pipeline again on any replica, from what Contents
// and Parameters have returned, and must get the same jobs.
func Load(source pipeline.Source) (Pipeline, pipeline.Problems) {
	// A user may give a pipeline any name, so the format of ingot.yml applies to each name that no other format has.
	return loadIngot(source)
}

// Pipeline is a pipeline that has been parsed with its includes and parameters, and belongs to no run yet.
//
// The engine takes a job as it is described, and fills in no default. So an implementation must itself:
//
//   - give each job a Timeout;
//   - set Reuse.Never on each step that may have side effects, or else the step is cached. Package pipeline has the
//     rules for ingot.yml in reuse.go: secrets, environments, manual jobs, concurrency groups and schedules;
//   - set Skip, in Bind, on each job that must not run, such as a manual job that the run does not name. Package
//     pipeline has those rules in bind.go;
//   - name the events that start a run, as zero Triggers start none.
type Pipeline interface {
	// Name returns the project's name, or "" if the pipeline gives none.
	Name() string
	// Triggers returns the events that start a run on a server.
	Triggers() pipeline.Triggers

	// Declared returns the parameters that a user may set, in the order in which a form shows them.
	Declared() []pipeline.Parameter
	// Parameters returns the value of each parameter that is given or has a default.
	Parameters() map[string]string

	// Contents returns the pipeline's file and each file that it includes, by their names in positions. A file from
	// git is named URL@REF/PATH. The caller must not change the bytes.
	Contents() map[string][]byte
	// Line returns the text of the line at a position, or "" if there is no such line.
	Line(pos pipeline.Position) string

	// Jobs returns each job that any run may have, after the jobs that it needs. A value that depends on the run is
	// blank, and its job is Deferred. The caller must not change the jobs.
	Jobs() []*pipeline.Job
	// Job returns the one of Jobs that has a name, or nil.
	Job(name string) *pipeline.Job
	// OpenEnded reports whether images depend on parameters or on the run, so that another run may use other images.
	OpenEnded() bool

	// Bind returns the plan of a run: the jobs that the run asks for and all jobs that they need, with the run's values
	// filled in. Those jobs are copies, so the caller may set their Skip. Bind returns an error only for a name in
	// run.Jobs that is no job. The Plan is never nil, and has no jobs after an error.
	Bind(run *pipeline.Run) (Plan, pipeline.Problems, error)
}

// Plan is the jobs of one run. It has the methods of engine.Plan, which gives their contracts. It is declared again
// here so that a package can read pipelines without importing the engine.
type Plan interface {
	Jobs() []*pipeline.Job
	Resolve(j *pipeline.Job, ended func(need string) pipeline.Ending) (*pipeline.Job, pipeline.Problems)
	Parameters() map[string]string
}
