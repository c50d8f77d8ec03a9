package forge

import (
	"context"
	"fmt"
	"net/http"

	gitlab "gitlab.com/gitlab-org/api/client-go/v3"
	"golang.org/x/time/rate"
)

const gitlabPullRef = "refs/merge-requests/%d/head"

type gitlabDriver struct {
	project string
	client  *gitlab.Client
}

func openGitLab(at location, token string) (driver, error) {
	client, err := gitlab.NewClient(token, gitlab.WithBaseURL(at.base.String()+"/api/v4/"),
		gitlab.WithHTTPClient(httpClient()),
		gitlab.WithoutRetries(), gitlab.WithCustomLimiter(rate.NewLimiter(rate.Inf, 0)))
	return &gitlabDriver{at.path(), client}, err
}

func (*gitlabDriver) GitUser() string     { return "oauth2" }
func (*gitlabDriver) commitPages() string { return "/-/commit/" }

func (*gitlabDriver) needs() permissions {
	const maintainer = "the scope api and the role Maintainer"
	return permissions{
		hooks:      maintainer,
		protection: maintainer,
		statuses:   maintainer + ", and for a protected ref the right to merge into or create it",
	}
}

func (g *gitlabDriver) reach(ctx context.Context) error {
	_, _, err := g.client.Projects.GetProject(g.project, nil, gitlab.WithContext(ctx))
	return err
}

func (g *gitlabDriver) findHooks(ctx context.Context, url string) (ids []int64, _ error) {
	// Pages are asked for by number, so that no link can lead the token elsewhere.
	options := &gitlab.ListProjectHooksOptions{ListOptions: gitlab.ListOptions{Page: 1, PerPage: 100}}
	for options.Page != 0 {
		hooks, response, err := g.client.Projects.ListProjectHooks(g.project, options, gitlab.WithContext(ctx))
		if err != nil {
			return nil, err
		}
		for _, hook := range hooks {
			if hook != nil && hook.URL == url {
				ids = append(ids, hook.ID)
			}
		}
		options.Page = response.NextPage
	}
	return ids, nil
}

func (g *gitlabDriver) putHook(ctx context.Context, old int64, url, secret string) (int64, error) {
	on := new(true)
	if old != 0 {
		_, _, err := g.client.Projects.EditProjectHook(g.project, old, &gitlab.EditProjectHookOptions{
			URL:                    &url,
			Token:                  &secret,
			PushEvents:             on,
			TagPushEvents:          on,
			MergeRequestsEvents:    on,
			EnableSSLVerification:  on,
			PushEventsBranchFilter: new(""),
		}, gitlab.WithContext(ctx))
		return old, err
	}
	hook, _, err := g.client.Projects.AddProjectHook(g.project, &gitlab.AddProjectHookOptions{
		URL:                   &url,
		Token:                 &secret,
		PushEvents:            on,
		TagPushEvents:         on,
		MergeRequestsEvents:   on,
		EnableSSLVerification: on,
	}, gitlab.WithContext(ctx))
	if hook == nil {
		return 0, err
	}
	return hook.ID, err
}

func (g *gitlabDriver) deleteHook(ctx context.Context, id int64) error {
	_, err := g.client.Projects.DeleteProjectHook(g.project, id, gitlab.WithContext(ctx))
	return err
}

func (g *gitlabDriver) isBranchProtected(ctx context.Context, name string) (bool, error) {
	branch, _, err := g.client.Branches.GetBranch(g.project, name, gitlab.WithContext(ctx))
	return branch != nil && branch.Name == name && branch.Protected, goneIfNotFound(err)
}

func (g *gitlabDriver) isTagProtected(ctx context.Context, name string) (bool, error) {
	tag, _, err := g.client.Tags.GetTag(g.project, name, gitlab.WithContext(ctx))
	return tag != nil && tag.Name == name && tag.Protected, goneIfNotFound(err)
}

// GitLab's own "skipped" cannot follow "running", and holds up a merge if all jobs have it.
var gitlabStates = map[State]gitlab.BuildStateValue{
	Pending: gitlab.Pending, Running: gitlab.Running, Passed: gitlab.Success, Skipped: gitlab.Success,
	Failed: gitlab.Failed, Canceled: gitlab.Canceled, Broken: gitlab.Failed,
}

func (g *gitlabDriver) report(ctx context.Context, status Status) error {
	const limit = 255
	options := &gitlab.SetCommitStatusOptions{
		State:       gitlabStates[status.State],
		Name:        &status.Context,
		Description: new(oneLine(status.Description, limit)),
	}
	if status.Link != "" && len(status.Link) <= limit {
		options.TargetURL = &status.Link
	}
	ref, err := g.pipelineRef(ctx, status.Ref)
	if err != nil {
		return err
	} else if ref != "" {
		options.Ref = &ref
	}
	_, _, err = g.client.Commits.SetCommitStatus(g.project, status.Commit, options, gitlab.WithContext(ctx))
	// It is pending or running already, and either holds up a merge.
	if (status.State == Pending || status.State == Running) &&
		answered(err, http.StatusBadRequest, "Cannot transition status") {
		return nil
	}
	return err
}

// pipelineRef returns the name under which GitLab looks for a ref's pipeline. That of a merge request is its
// source branch. A fork's keeps its own ref, or it would pass for the project's branch of the same name.
func (g *gitlabDriver) pipelineRef(ctx context.Context, ref string) (string, error) {
	var number int64
	if _, err := fmt.Sscanf(ref, gitlabPullRef, &number); err != nil {
		return shortName(ref), nil
	}
	request, _, err := g.client.MergeRequests.GetMergeRequest(g.project, number, nil, gitlab.WithContext(ctx))
	if request != nil && isSameRepository(request.SourceProjectID, request.TargetProjectID) {
		return request.SourceBranch, err
	}
	return ref, err
}
