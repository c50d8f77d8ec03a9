package engine

import (
	"context"

	"github.com/ingot-ci/ingot/cache/why"
	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/engine/jobspec"
	"github.com/ingot-ci/ingot/engine/schedule"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// Backend holds everything that differs between a run on the user's machine and a run on a fleet. No interface or
// pointer in it may be nil, and each must be safe for concurrent use.
type Backend struct {
	Results  Results
	Executor Executor
	Gate     Gate
	Groups   Groups
	Secrets  jobspec.Secrets
	Registry Registry
	Session  Session
	// Executions holds the latest executions of each job. They explain a miss, and say how long a job will take.
	Executions *why.Executions

	// Parallel is the most jobs that run at a time.
	Parallel int
	// ParallelLookups raises the number of concurrent calls of Results.Lookup, which is at least the number of
	// processors. A Backend sets it if its lookups wait for the network.
	ParallelLookups int
	// Downloads holds the download hosts from the settings of the home or server. They apply to every job, in addition
	// to the job's own `downloads`; see job.Downloads.
	Downloads []job.HostGlob
}

// Results knows what jobs have done before.
type Results interface {
	// StandIn returns the outcome that takes a job's place in this run, if there is one. A server has one for each job
	// that ended before another replica took the run over. A rebuild has one for each job that it leaves out.
	StandIn(name string) (StandIn, bool)

	// Lookup returns a stored result of the job for which accept returns true. On a hit, it makes sure that the run's
	// store has the result's evidence, its file listings, and its image apart from the layers. On a miss, it returns
	// nil and may give a reason to show to the user.
	Lookup(ctx context.Context, spec *job.Spec, accept func(*job.Result) bool) (result *job.Result, reason string)

	// Reuse returns the outcome of a job whose result Lookup has found. It may emit the result's logs.
	Reuse(ctx context.Context, spec *job.Spec, result *job.Result, emit func(job.Event)) (job.Outcome, error)

	// Record notes that a job is about to execute. The engine calls end if the execution passes or fails.
	Record(description *why.Description) (end func(*job.Outcome))
}

// StandIn is the outcome of a job that the run does not start.
type StandIn struct {
	Outcome job.Outcome
	// Ending decides whether the jobs that need the job run.
	Ending schedule.Ending
}

// NewStandIn returns a StandIn that affects later jobs as if the job had just ended with the outcome.
func NewStandIn(outcome job.Outcome) StandIn {
	standIn := StandIn{Outcome: outcome, Ending: schedule.Passed}
	switch {
	case isFailure(&outcome):
		standIn.Ending = schedule.Failed
	case outcome.Status == job.Lost || outcome.Status == job.Canceled:
		standIn.Ending = schedule.Blocked
	}
	return standIn
}

// Executor executes the jobs that have no stored result.
type Executor interface {
	// Check takes the requirements of several jobs, and fails if there is a job that no host fits. The engine calls it
	// before any job starts, and only if at least one job may have to execute.
	Check(jobs []hosts.Requirements) error

	// Refusal returns why the Executor never executes a job of this kind, or nil.
	Refusal(j *pipeline.Job) *job.Failure

	// Fetch brings the inputs of a task to where Execute expects them.
	Fetch(ctx context.Context, task *Task) error

	// Execute executes a job, and stores its result if that can be reused. It returns only once the job has stopped,
	// also when the context ends. A job that fails is an outcome, and an error means that the job was lost.
	Execute(ctx context.Context, task *Task) (job.Outcome, error)
}

// Gate decides whether a job may start: it applies the rules of the job's environment, and waits for approvals.
type Gate interface {
	// Admit returns nil once a job may start, or else says why it may not. The job's needs have ended.
	Admit(ctx context.Context, j *pipeline.Job) (*job.Failure, error)
}

// Groups enforces the two rules of a concurrency group. First, only one job at a time holds the group. Second, once a
// job of a newer run has held the group, no job of an older run may take effect in it; such a job is "overtaken". A
// method that detects this returns the newer run's ID as newer, which is otherwise "".
type Groups interface {
	// Join enters a job into its concurrency group, before the job's result is looked up. Unless it fails or the job is
	// overtaken, the engine calls Leave on the Membership when the job has ended.
	//
	// Join and the Membership call waiting when they start to wait for the group. Its argument describes the job that
	// holds the group, or is empty if that is not known.
	Join(ctx context.Context, name, group string, waiting func(holder string)) (m Membership, newer string, err error)

	// NotePass records that a job has passed, whether or not it has a group. Older runs read the record through
	// HasPassed.
	NotePass(name string)

	// HasPassed reports whether the run newer, which has overtaken this run, has passed the named job in its place.
	HasPassed(newer, name string) (bool, error)
}

// Membership is one job's use of its concurrency group.
//
// On the user's machine a job holds its group from Join to Leave; see HeldGroup. On a fleet the queue gives the group
// to the agent that executes the job, and the Membership takes it only for the effects that involve no agent.
type Membership interface {
	// BeforeReuse is called before a stored result stands in for the job.
	BeforeReuse() (newer string, err error)

	// BeforeTagging is called before the job's image gets its tags in a registry. Unless it fails or the job is
	// overtaken, the job holds the group until release is called. A Membership that does not hold the group yet calls
	// upload first, so that the slow part of a push holds up no other job.
	BeforeTagging(ctx context.Context, upload func() error) (release func(), newer string, err error)

	Leave()
}

// HeldGroup is the Membership of a job that holds its group from Join to Leave. The function releases the group.
type HeldGroup func()

// NoGroup returns the Membership of a job that waits for no other.
func NoGroup() Membership { return HeldGroup(func() {}) }

// BeforeReuse has nothing to check, as no newer run can have held the group since Join.
func (HeldGroup) BeforeReuse() (string, error) { return "", nil }

// BeforeTagging has nothing to wait for.
func (HeldGroup) BeforeTagging(context.Context, func() error) (func(), string, error) {
	return func() {}, "", nil
}

// Leave releases the group.
func (release HeldGroup) Leave() { release() }

// Registry is the run's access to image registries.
type Registry interface {
	jobspec.TagResolver

	// PreparePush brings all blobs of an image that a job has built into the run's store. It fails if the run may not
	// push to the reference.
	PreparePush(ctx context.Context, name string, image *job.Image, ref images.Ref) error
}
