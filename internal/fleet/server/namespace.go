package server

import (
	"context"
	"fmt"
	"strconv"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
)

// namespaceOf returns the part of the cache that a run writes.
//
// A fork is known by its pull request. The forge gives out that number and never gives it out again, whereas a
// fork's name can pass to someone else, and a deleted fork or a pull request by AGit has no repository at all.
func namespaceOf(d *record.PlannedRun) cache.Namespace {
	namespace := cache.Namespace{Project: d.Run.Project, Scope: cache.Scope(d.Run.Scope)}
	if namespace.Scope == cache.Fork {
		// The numbers start again if the project is connected to another repository.
		namespace.Fork = cache.NewForkID("pull request", d.Plan.Source.Repository, strconv.Itoa(d.Run.Commit.Number))
	}
	return namespace
}

func (c *coordinator) namespace() cache.Namespace { return namespaceOf(&c.PlannedRun) }

// groupName returns the name under which the database holds one of the run's concurrency groups, or "" for none.
// That of a fork ends in its pull request's number, so that no fork can block or overtake another.
func (c *coordinator) groupName(group string) string {
	if group == "" || c.Run.Scope != string(cache.Fork) {
		return group
	}
	return fmt.Sprintf("%s (#%d)", group, c.Run.Commit.Number)
}

// checkTag keeps a job to its own entries of the cache. It goes by what the server has stored,
// and by nothing that the agent says.
func (s *Server) checkTag(ctx context.Context, b *bearer, tag string, write bool) error {
	namespace := cache.Namespace{Project: b.job.Project, Scope: cache.Scope(b.job.Scope)}
	// A task is large, and only a fork's says more than the job's own row.
	if namespace.Scope == cache.Fork {
		task, _, err := s.task(ctx, b.job.ID)
		if err != nil {
			return err
		}
		namespace = task.Namespace()
	}
	if !shared.MayUse(namespace, tag, write) {
		return refuse(connect.CodePermissionDenied, "the entry %.200q is not of this job's scope", tag)
	}
	return nil
}
