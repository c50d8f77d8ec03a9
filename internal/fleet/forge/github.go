package forge

import (
	"context"
	"net/http"
	"path"
	"slices"
	"strings"

	"github.com/google/go-github/v93/github"
)

type githubDriver struct {
	location
	client *github.Client
}

func openGitHub(at location, token string) (driver, error) {
	options := []github.ClientOptionsFunc{
		github.WithHTTPClient(httpClient()), github.WithURLs(new(githubAPI(at)), nil),
		github.WithDisableRateLimitCheck(),
	}
	if token != "" {
		options = append(options, github.WithAuthToken(token))
	}
	client, err := github.NewClient(options...)
	return &githubDriver{at, client}, err
}

// githubAPI has a host of its own where GitHub runs the forge, and a path on an Enterprise Server.
func githubAPI(at location) string {
	if host := strings.TrimPrefix(at.base.Hostname(), "www."); host == "github.com" ||
		strings.HasSuffix(host, ".ghe.com") {
		return "https://api." + host + "/"
	}
	return at.base.String() + "/api/v3/"
}

func (*githubDriver) GitUser() string     { return "x-access-token" }
func (*githubDriver) commitPages() string { return "/commit/" }

func (*githubDriver) needs() permissions {
	return permissions{
		hooks:      `the permission "Webhooks: write" or the scope repo, from an administrator of the repository`,
		protection: `the permissions "Contents: read" and "Metadata: read", or the scope repo`,
		statuses:   `the permission "Commit statuses: write" or the scope repo`,
	}
}

func (g *githubDriver) reach(ctx context.Context) error {
	_, _, err := g.client.Repositories.Get(ctx, g.owner, g.name)
	return err
}

func (g *githubDriver) findHooks(ctx context.Context, url string) (ids []int64, _ error) {
	for hook, err := range g.client.Repositories.ListHooksIter(ctx, g.owner, g.name,
		&github.ListOptions{PerPage: 100}) {
		if err != nil {
			return nil, err
		} else if hook.GetConfig().GetURL() == url {
			ids = append(ids, hook.GetID())
		}
	}
	return ids, nil
}

func (g *githubDriver) putHook(ctx context.Context, old int64, url, secret string) (int64, error) {
	hook := &github.Hook{
		Config: &github.HookConfig{URL: &url, Secret: &secret, ContentType: new("json"), InsecureSSL: new("0")},
		Events: []string{"push", "pull_request"},
		Active: new(true),
	}
	if old != 0 {
		_, _, err := g.client.Repositories.EditHook(ctx, g.owner, g.name, old, hook)
		return old, err
	}
	hook, _, err := g.client.Repositories.CreateHook(ctx, g.owner, g.name, hook)
	return hook.GetID(), err
}

func (g *githubDriver) deleteHook(ctx context.Context, id int64) error {
	_, err := g.client.Repositories.DeleteHook(ctx, g.owner, g.name, id)
	return err
}

func (g *githubDriver) isBranchProtected(ctx context.Context, name string) (bool, error) {
	// A branch's old name leads to its new one, whose protection says nothing of the old.
	branch, _, err := g.client.Repositories.GetBranch(ctx, g.owner, g.name, name, 0)
	return branch.GetName() == name && branch.GetProtected(), goneIfNotFound(err)
}

// isTagProtected wants both creation and updates restricted: else whoever may push could move a tag to their own commit.
func (g *githubDriver) isTagProtected(ctx context.Context, name string) (bool, error) {
	ref := tags + name
	if found, _, err := g.client.Git.GetRef(ctx, g.owner, g.name, ref); err != nil || found.GetRef() != ref {
		return false, goneIfNotFound(err)
	}
	var creation, update bool
	options := &github.RepositoryListRulesetsOptions{
		IncludesParents: new(true),
		ListOptions:     github.ListOptions{Page: 1, PerPage: 100},
	}
	for options.Page != 0 {
		listed, response, err := g.client.Repositories.GetAllRulesets(ctx, g.owner, g.name, options)
		if answered(err, http.StatusForbidden, "Upgrade to GitHub") {
			// The owner's plan has no rulesets.
			return false, nil
		} else if err != nil {
			return false, err
		}
		for _, summary := range listed {
			if !isActiveForTags(summary) {
				continue
			}
			// The list has neither conditions nor rules.
			ruleset, _, err := g.client.Repositories.GetRuleset(ctx, g.owner, g.name, summary.GetID(), true)
			if err != nil {
				return false, err
			}
			if isActiveForTags(ruleset) &&
				ruleset.Rules != nil && coversRef(ruleset.GetConditions().GetRefName(), ref) {
				creation = creation || ruleset.Rules.Creation != nil
				update = update || ruleset.Rules.Update != nil
			}
			if creation && update {
				return true, nil
			}
		}
		options.Page = response.NextPage
	}
	return false, nil
}

func isActiveForTags(ruleset *github.RepositoryRuleset) bool {
	return ruleset != nil && ruleset.Enforcement == github.RulesetEnforcementActive &&
		ruleset.Target != nil && *ruleset.Target == github.RulesetTargetTag
}

// coversRef lets a pattern of unclear meaning include nothing and exclude everything.
func coversRef(condition *github.RepositoryRulesetRefConditionParameters, ref string) bool {
	matches := func(ifUnclear bool) func(string) bool {
		return func(pattern string) bool {
			parts := strings.Split(strings.ReplaceAll(pattern, "[!", "[^"), "/")
			malformed := func(part string) bool {
				_, err := path.Match(part, "")
				return err != nil
			}
			if strings.ContainsAny(pattern, `\^`) || slices.ContainsFunc(parts, malformed) {
				return ifUnclear
			}
			return pattern == "~ALL" || fnmatch(parts, strings.Split(ref, "/"))
		}
	}
	return condition != nil &&
		slices.ContainsFunc(condition.Include, matches(false)) && !slices.ContainsFunc(condition.Exclude, matches(true))
}

// fnmatch is Ruby's with FNM_PATHNAME: only "**/" crosses slashes, so a last "**" is as "*".
func fnmatch(pattern, name []string) bool {
	if len(pattern) == 0 || len(name) == 0 {
		return len(pattern) == len(name)
	} else if pattern[0] == "**" && len(pattern) > 1 {
		return fnmatch(pattern[1:], name) || fnmatch(pattern, name[1:])
	}
	matched, _ := path.Match(pattern[0], name[0])
	return matched && fnmatch(pattern[1:], name[1:])
}

func (g *githubDriver) report(ctx context.Context, status Status) error {
	body := github.RepoStatus{
		State:       new(commonStates[status.State]),
		Context:     &status.Context,
		Description: new(narrow(oneLine(status.Description, 140))),
	}
	if status.Link != "" {
		body.TargetURL = &status.Link
	}
	_, _, err := g.client.Repositories.CreateStatus(ctx, g.owner, g.name, status.Commit, body)
	return err
}
