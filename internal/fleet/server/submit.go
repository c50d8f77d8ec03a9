package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/engine/preflight"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/internal/source/glob"
	"github.com/ingot-ci/ingot/pipeline"
)

// maxUnfinished bounds the runs of one project that are under way.
const maxUnfinished = 200

// bound is a plan with its pipeline read.
type bound struct {
	plan     *pipeline.Plan
	jobs     []*pipeline.Job
	lock     *images.Lock
	problems pipeline.Problems
}

// bind gives the same jobs whenever a replica calls it for the same run.
func bind(run record.Run, plan *record.Plan) (b bound, err error) {
	b.lock = (&images.Lock{})
	if plan.Lock != "" {
		b.lock, err = images.ParseLock("the lock", []byte(plan.Lock))
		if err != nil {
			return b, fault.Mistake(err, "")
		}
	}
	b.plan, b.problems = convert.ToAPIDefinition(plan.Definition).Load()
	if b.problems.Errors() > 0 {
		return b, nil
	}
	source := plan.Source
	event := plan.Event
	b.jobs, b.problems, err = b.plan.Bind(&pipeline.Run{
		ID:              run.ID,
		Trusted:         run.Scope == string(cache.Trusted),
		Deploys:         run.Commit.Verified,
		Jobs:            plan.Jobs,
		Vars:            plan.Vars,
		EnvironmentVars: plan.EnvironmentVars,
		Event:           attest.PipelineEvent(event),
		Git: func() (pipeline.Git, error) {
			return pipeline.Git{SHA: source.Commit, Branch: source.Branch, Tag: source.Tag}, nil
		},
		Dirty: func() (bool, error) { return source.Dirty, nil },
		Changed: func(globs []string) (bool, error) {
			return event.BaseCommit == "" || slices.ContainsFunc(plan.Changed, glob.Compile(globs).Match), nil
		},
	})
	if err != nil {
		return b, fault.Mistake(err, "")
	}
	b.problems = append(b.problems, preflight.CheckFleet(b.jobs)...)
	return b, nil
}

func checkSubmission(submission *api.Submission) (err error) {
	for name, value := range submission.Secrets {
		if value == "" || len(value) > secret.MaxValue {
			return invalid("the secret %.100q is empty, or longer than 100 KiB", name)
		}
	}
	if submission.Platform != "" {
		submission.Platform, err = images.ParsePlatform(submission.Platform)
		if err != nil {
			return invalid("%v", err)
		}
	}
	submission.Event.Name = cmp.Or(submission.Event.Name, "local")
	return checkName("the project", submission.Project)
}

// submit starts a run of a working tree. Whatever that says of itself, its scope is branch.
func (s *Server) submit(ctx context.Context, b *bearer, submission api.Submission) (accepted api.Accepted, err error) {
	submission.Project, err = b.project(submission.Project)
	if err != nil {
		return accepted, err
	}
	if err := cmp.Or(checkSubmission(&submission), s.require(ctx, b, submission.Project, submission.Blobs())); err != nil {
		return accepted, err
	}
	run, err := s.newRun(ctx, b.actor(), submission.Project, string(cache.Branch))
	if err != nil {
		return accepted, err
	}
	dossier := record.PlannedRun{Run: run, Plan: record.Plan{Submission: convert.ToRecordSubmission(submission)}}
	from := submission.Source
	dossier.Run.Event = printable(submission.Event.Name)
	dossier.Run.Commit = record.Commit{
		SHA:    printable(from.Commit),
		Branch: printable(from.Branch),
		Tag:    printable(from.Tag),
	}
	dossier.Secrets = s.safe.sealAll(submission.Project, submission.Secrets)
	found, stored, err := s.compose(ctx, &dossier)
	if err != nil {
		return accepted, err
	}
	secrets, err := s.secretsFor(stored, dossier.Run.Scope, submission.Secrets)
	if err != nil {
		return accepted, err
	}
	accepted.Problems = convert.Each(errorsOf(append(found.problems,
		secretProblems(found.jobs, secrets, stored, submission.Project)...)), convert.ToAPIProblem)
	if len(accepted.Problems) > 0 {
		return accepted, nil
	}
	return s.accept(ctx, b.actor(), "submit run", dossier, nil)
}

// compose gives a new run its project's vars, and its jobs.
func (s *Server) compose(
	ctx context.Context,
	d *record.PlannedRun,
) (found bound, stored []record.Variable, err error) {
	stored, err = s.db.Variables().List(ctx, d.Run.Project)
	if err != nil {
		return found, nil, err
	}
	d.Run.Parameters = map[string]string{}
	for name, value := range d.Plan.Definition.Parameters {
		d.Run.Parameters[printable(name)] = printable(value)
	}
	vars := convert.Each(stored, convert.ToAPIVariable)
	d.Plan.Vars, d.Plan.EnvironmentVars = api.Vars(vars, d.Plan.Vars)
	found, err = bind(d.Run, &d.Plan)
	if err != nil {
		return found, nil, err
	}
	return found, stored, setJobs(&d.Plan, found.jobs)
}

func setJobs(plan *record.Plan, jobs []*pipeline.Job) (err error) {
	plan.JobNames = nil
	plan.Graph = graphOf(jobs)
	for _, j := range jobs {
		plan.JobNames = append(plan.JobNames, j.Name)
		err = cmp.Or(err, checkText("a job's name", j.Name))
	}
	return err
}

func graphOf(jobs []*pipeline.Job) (graph []record.Node) {
	for _, j := range jobs {
		node := record.Node{Name: j.Name, Manual: j.Manual, Environment: j.Environment}
		for _, need := range j.Needs {
			node.Needs = append(node.Needs, need.Job)
		}
		graph = append(graph, node)
	}
	return graph
}

func errorsOf(problems pipeline.Problems) (list []record.Problem) {
	for _, p := range problems.Sorted() {
		if !p.Warning {
			list = append(list, record.Problem{Position: p.Pos, Message: p.Message, Fix: p.Fix})
		}
	}
	return list
}

func secretProblems(
	jobs []*pipeline.Job,
	secrets runSecrets,
	stored []record.Variable,
	project string,
) (problems pipeline.Problems) {
	hidden := secret.Sought(secrets.values())
	for _, j := range jobs {
		if hidden.Mask(j.Name) != j.Name {
			problems = append(problems, pipeline.Problem{
				Pos:     j.Pos,
				Message: "the name of this job holds a secret, which its evidence would publish",
			})
		}
		for _, step := range j.Steps {
			for _, wanted := range step.Secrets {
				if j.Skip != "" || step.Skip || wanted.Optional || secrets.of(j.Environment)[wanted.Name] != "" {
					continue
				}
				problem := pipeline.Problem{
					Pos: wanted.Pos, Message: fmt.Sprintf("the project %s has no secret %s", project, wanted.Name),
					Fix: fmt.Sprintf("have an admin run `ingot admin secret set %s`, or export it and pass --secret %[1]s", wanted.Name),
				}
				if slices.ContainsFunc(stored,
					func(v record.Variable) bool { return v.Name == wanted.Name && v.TrustedOnly }) {
					problem.Message = fmt.Sprintf("the secret %s is only for trusted runs, and a working tree is never trusted", wanted.Name)
					problem.Fix = "pass a value of your own with --secret"
				}
				problems = append(problems, problem)
			}
		}
	}
	return problems
}

func (s *Server) newRun(ctx context.Context, by, project, scope string) (record.Run, error) {
	id, err := s.db.NextID(ctx, project)
	now := time.Now().UTC()
	return record.Run{ID: id, Project: project, Scope: scope, Submitter: by, Status: record.Running, Started: now}, err
}

func checkNonce(nonce string) error {
	if checkName("", cmp.Or(nonce, "none")) != nil {
		return invalid("a nonce has up to 200 printable bytes")
	}
	return nil
}

// accept stores a run. Unless that was done before, it also makes a further change, which may be nil.
func (s *Server) accept(
	ctx context.Context,
	by, action string,
	d record.PlannedRun,
	further func(database.Tx) error,
) (accepted api.Accepted, err error) {
	if err := checkNonce(d.Plan.Nonce); err != nil {
		return accepted, err
	}
	d.Plan.Nonce = cmp.Or(d.Plan.Nonce, newID())
	if full := s.space.require(); full != nil {
		// Whoever sends a run again must not be told that it was refused if it was accepted the first time.
		accepted.Run, err = s.db.Runs().ByNonce(ctx, d.Run.Project, d.Plan.Nonce)
		if err != nil {
			return accepted, full
		}
		return accepted, nil
	}
	if unfinished, err := s.db.Runs().CountUnfinished(ctx, d.Run.Project); err != nil {
		return accepted, err
	} else if unfinished >= maxUnfinished {
		return accepted, refuse(connect.CodeResourceExhausted,
			"the project %s has %d runs under way; wait for some, or cancel them", d.Run.Project, unfinished)
	}
	err = s.db.WriteDurably(ctx, func(tx database.Tx) (err error) {
		accepted.Run, err = tx.Runs().Add(ctx, d.Run, d.Plan, d.Secrets)
		if err != nil || accepted.Run != d.Run.ID {
			return err
		}
		if d.Images != nil {
			err = tx.Runs().PinImages(ctx, record.RunLease{Run: d.Run.ID}, d.Images)
		}
		err = cmp.Or(err, tx.Projects().Add(ctx, d.Run.Project), tx.AuditLog().Add(ctx, by, action, d.Run.ID+" of "+d.Run.Project),
			s.herald(&d).accepted(ctx, tx))
		if err != nil || further == nil {
			return err
		}
		return further(tx)
	})
	return accepted, err
}
