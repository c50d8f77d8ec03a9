package server

import (
	"cmp"
	"context"
	"strings"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/forge"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
)

// launchOf prepares a manual run. The ref is one that the repository lists, so no pull request can be named.
func (s *Server) launchOf(ctx context.Context, b *bearer, request api.StartRequest) (*launch, error) {
	project, err := b.project(request.Project)
	if err != nil {
		return nil, err
	}
	c, err := s.connection(ctx, project)
	if err != nil {
		return nil, err
	}
	refs, err := c.mirror.Refs(ctx)
	if err != nil {
		return nil, outward(err)
	}
	name := cmp.Or(request.Ref, refs.Default)
	if name == "" {
		return nil, unable("%s has no default branch yet; push one", c.mirror.Name())
	}
	for _, ref := range []string{name, branchRefs + name, tagRefs + name} {
		if refs.Commits[ref] != "" {
			cause := record.Cause{Event: forge.Event{Ref: ref}}
			return &launch{
				Server:     s,
				connection: c,
				cause:      cause,
				nonce:      cmp.Or(request.Nonce, newID()),
				by:         b.actor(),
				manual:     &request,
			}, checkNonce(request.Nonce)
		}
	}
	return nil, invalid("%s has no branch or tag %.200q", c.mirror.Name(), strings.TrimPrefix(name, branchRefs))
}

func (s *Server) startManually(ctx context.Context, b *bearer, request api.StartRequest) (api.Accepted, error) {
	l, err := s.launchOf(ctx, b, request)
	if err != nil {
		return api.Accepted{}, err
	}
	l.noCache = request.NoCache
	l.cold = request.Cold
	return l.start(ctx)
}

func (s *Server) getForm(ctx context.Context, b *bearer, ref api.GitRef) (form api.StartForm, err error) {
	l, err := s.launchOf(ctx, b, api.StartRequest{GitRef: ref})
	if err != nil {
		return form, err
	} else if _, err := l.fetch(ctx); err != nil {
		return form, outward(err)
	}
	files, remove, err := s.export(ctx, l.mirror, l.Run.Commit.SHA)
	defer remove()
	err = cmp.Or(err, files.find(l.File))
	if err != nil {
		return form, outward(err)
	}
	plan, problems, err := files.load(ctx, nil, &l.Plan.Submission)
	if err != nil {
		return form, outward(err)
	} else if mistakes := errorsOf(problems); len(mistakes) > 0 {
		return form, unable("%s: %s", mistakes[0].Position, mistakes[0].Message)
	}
	return api.StartForm{Commit: convert.ToAPICommit(l.Run.Commit), Parameters: plan.Declared(), Jobs: convert.Each(graphOf(plan.Jobs), convert.ToAPINode)}, nil
}
