package server

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"connectrpc.com/connect"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/job"
)

// wholeStream is a little less than an agent sends of one job's output. Up to there, nothing is left out.
const wholeStream = 255 << 20

// logPart is the log of a step or a service, and where its text is.
type logPart struct {
	api.LogPart
	// from and to bound it in the job's stream, unless it has a blob.
	from, to record.Position
	blob     *ocispec.Descriptor
}

// jobLog is the outline of a job's log at one moment.
type jobLog struct {
	*Server
	api.JobRef
	project string
	ended   bool
	parts   []logPart
	// names holds those of the job's steps.
	names []string
}

func (s *Server) logFor(ctx context.Context, b *bearer, ref api.JobRef) (*jobLog, error) {
	run, course, err := s.courseFor(ctx, b, ref)
	if err != nil {
		return nil, err
	}
	marks, end, err := s.db.Events().Marks(ctx, run.ID, ref.Job)
	if err != nil {
		return nil, err
	}
	l := &jobLog{Server: s, JobRef: ref, project: run.Project, ended: course.End != nil || run.Status != api.Running}
	fence := l.replay(marks, end)
	taken := course.Fence > fence ||
		course.Fence == fence && course.InQueue != nil && course.InQueue.State == record.Queued
	outcome := &job.Outcome{Status: job.Lost}
	if course.End != nil {
		outcome = &course.End.Outcome
	}
	l.complete(outcome, taken)
	return l, nil
}

// last is the part that was added last, or else an empty one.
func (l *jobLog) last() *logPart {
	if len(l.parts) == 0 {
		return &logPart{}
	}
	return &l.parts[len(l.parts)-1]
}

func (l *jobLog) add(attempt, step int, status job.Status) *logPart {
	part := logPart{
		LogPart: api.LogPart{ID: fmt.Sprint(attempt, "-", step+1), Attempt: attempt, Step: step, Status: status},
	}
	if step < len(l.names) {
		part.Name = l.names[step]
	}
	l.parts = append(l.parts, part)
	return l.last()
}

func (p *logPart) end(result job.StepResult) {
	p.Name = cmp.Or(p.Name, result.Name)
	p.Status = result.Status
	p.Cached = result.Cached
	p.Allowed = result.Allowed
	p.ExitCode = result.ExitCode
	p.Duration = result.Duration
	p.blob = result.Log
	if !result.Started.IsZero() {
		p.Started = result.Started
	}
}

// replay adds the steps that agents have told of, and returns the number of the last one's lease.
func (l *jobLog) replay(marks []record.Mark, end record.Position) (fence int64) {
	for _, mark := range marks {
		if mark.Kind == record.JobStarted {
			l.names = mark.Steps
			continue
		}
		part := l.last()
		open := part.Status == api.Running
		if open {
			part.to = mark.Position
			part.Status = job.Lost
		}
		if !open || mark.Kind != record.StepEnded || mark.Fence != fence || mark.Step != part.Step {
			attempt := part.Attempt
			if mark.Fence != fence || mark.Step <= part.Step {
				attempt++
			}
			part = l.add(attempt, mark.Step, job.Lost)
			part.from = mark.Position
			part.to = mark.Position
			fence = mark.Fence
		}
		if mark.Kind == record.StepStarted {
			part.to = end
			part.Status = api.Running
			part.Cached = mark.Cached
			part.Started = mark.Time
		} else if mark.Result != nil {
			part.end(*mark.Result)
		}
	}
	return fence
}

// complete adds what no agent has told of. taken is true if the job has been taken from the last that did.
func (l *jobLog) complete(outcome *job.Outcome, taken bool) {
	results := outcome.Result.Steps
	part := l.last()
	if part.Status == api.Running && (taken || l.ended) {
		part.Status = job.Lost
		if !taken && part.Step < len(results) {
			part.end(results[part.Step])
		} else if !taken && outcome.Status == job.Canceled {
			part.Status = job.Canceled
		}
	}
	attempt := part.Attempt
	next := part.Step + 1
	if attempt == 0 || taken && (!l.ended || len(results) > 0) {
		attempt = attempt + 1
		next = 0
	}
	for step := next; step < max(len(l.names), len(results)); step++ {
		part = l.add(attempt, step, api.Pending)
		if step < len(results) {
			part.end(results[step])
		} else if l.ended {
			part.Status = job.Skipped
		}
	}
	for i, service := range outcome.Services {
		l.parts = append(l.parts, logPart{LogPart: api.LogPart{ID: fmt.Sprint("service-", i+1), Service: true}})
		l.last().end(service)
	}
	// Only what an outcome names has been sent. The stream goes first where it is whole: it has an
	// index, and in a step that was reused it hides the secrets of this run too.
	sent := api.BlobsOf(outcome)
	for i := range l.parts {
		p := &l.parts[i]
		streamed := p.to.Bytes - p.from.Bytes
		if p.blob != nil && (!slices.Contains(sent, p.blob.Digest) ||
			streamed >= p.blob.Size || streamed > 0 && p.Cached && p.to.Bytes < wholeStream) {
			p.blob = nil
		}
	}
}

// index returns that of the part with an ID.
func (l *jobLog) index(id string) (int, error) {
	i := slices.IndexFunc(l.parts, func(p logPart) bool { return p.ID == id })
	if i < 0 {
		return 0, refuse(connect.CodeNotFound, "the log of job %s has no part %.50q", l.Job, id)
	}
	return i, nil
}
