package forge

import (
	"context"
	"fmt"
	"regexp"
	"strings"

	"code.gitea.io/sdk/gitea"
)

type giteaDriver struct {
	location
	token string
}

func openGitea(at location, token string) (driver, error) { return &giteaDriver{at, token}, nil }

// client is made for each call, as it holds the context.
func (g *giteaDriver) client(ctx context.Context) *gitea.Client {
	// Only asking for the server's version could fail, and that is turned off.
	client, _ := gitea.NewClient(g.base.String(), gitea.SetGiteaVersion(""), gitea.SetToken(g.token),
		gitea.SetHTTPClient(httpClient()), gitea.SetContext(ctx))
	return client
}

func (*giteaDriver) GitUser() string     { return "oauth2" }
func (*giteaDriver) commitPages() string { return "/commit/" }

func (*giteaDriver) needs() permissions {
	const admin = "the scope write:repository, from an administrator of the repository"
	return permissions{
		hooks:      admin,
		protection: admin,
		statuses:   "the scope write:repository, from an account that may push",
	}
}

func (g *giteaDriver) reach(ctx context.Context) error {
	_, _, err := g.client(ctx).GetRepo(g.owner, g.name)
	return err
}

func (g *giteaDriver) findHooks(ctx context.Context, url string) (ids []int64, _ error) {
	// This list has no link to its next page, and the server may shorten the pages.
	for page := 1; ; page++ {
		hooks, _, err := g.client(ctx).ListRepoHooks(g.owner, g.name, gitea.ListHooksOptions{
			ListOptions: gitea.ListOptions{Page: page, PageSize: 50},
		})
		if err != nil || len(hooks) == 0 {
			return ids, err
		}
		for _, hook := range hooks {
			if hook != nil && hook.Config["url"] == url {
				ids = append(ids, hook.ID)
			}
		}
	}
}

// putHook always makes a new one, as Gitea ignores the secret in an edit.
func (g *giteaDriver) putHook(ctx context.Context, _ int64, url, secret string) (int64, error) {
	hook, _, err := g.client(ctx).CreateRepoHook(g.owner, g.name, gitea.CreateHookOption{
		Type:   gitea.HookTypeGitea,
		Config: map[string]string{"url": url, "secret": secret, "content_type": "json"},
		Events: []string{"push", "delete", "pull_request_only", "pull_request_sync"},
		Active: true,
	})
	if err != nil {
		return 0, err
	}
	return hook.ID, nil
}

func (g *giteaDriver) deleteHook(ctx context.Context, id int64) error {
	_, err := g.client(ctx).DeleteRepoHook(g.owner, g.name, id)
	return err
}

func (g *giteaDriver) isBranchProtected(ctx context.Context, name string) (bool, error) {
	branch, _, err := g.client(ctx).GetRepoBranch(g.owner, g.name, name)
	return branch != nil && branch.Name == name && branch.Protected, goneIfNotFound(err)
}

func (g *giteaDriver) isTagProtected(ctx context.Context, name string) (bool, error) {
	client := g.client(ctx)
	if tag, _, err := client.GetTag(g.owner, g.name, name); err != nil || tag == nil || tag.Name != name {
		return false, goneIfNotFound(err)
	}
	// This list has no pages.
	rules, _, err := client.ListTagProtection(g.owner, g.name, gitea.ListRepoTagProtectionsOptions{
		ListOptions: gitea.ListOptions{Page: -1},
	})
	if err != nil {
		return false, err
	}
	var unclear error
	for _, rule := range rules {
		if rule == nil {
			continue
		}
		if pattern, err := compileGiteaPattern(rule.NamePattern); err != nil {
			unclear = fmt.Errorf("%w: the tag protection %q is unclear (%w); write it as a /regular expression/",
				ErrRefused, rule.NamePattern, err)
		} else if pattern.MatchString(name) {
			return true, nil
		}
	}
	return false, unclear
}

func (g *giteaDriver) report(ctx context.Context, status Status) error {
	_, _, err := g.client(ctx).CreateStatus(g.owner, g.name, status.Commit, gitea.CreateStatusOption{
		State: gitea.StatusState(commonStates[status.State]), Context: status.Context,
		Description: oneLine(status.Description, 255), TargetURL: status.Link,
	})
	return err
}

// giteaGlobToken is an escaped sign, a set of characters, or one character.
var giteaGlobToken = regexp.MustCompile(`(?s)\\[[:punct:]]|\[(?:[^][\\^]|\\[[:punct:]])+\]|.`)

// compileGiteaPattern takes an unanchored /regular expression/, or a glob whose wildcards also match a slash.
// It refuses the globs that Gitea's releases and Forgejo read differently, such as \d, [^a] and an open brace.
func compileGiteaPattern(pattern string) (*regexp.Regexp, error) {
	if len(pattern) > 1 && pattern[0] == '/' && pattern[len(pattern)-1] == '/' {
		return regexp.Compile(pattern[1 : len(pattern)-1])
	}
	depth := 0
	var unclear error
	expression := giteaGlobToken.ReplaceAllStringFunc(pattern, func(token string) string {
		switch {
		case token == "*":
			return ".*"
		case token == "?":
			return "."
		case token == "{":
			depth++
			return "("
		case token == "," && depth > 0:
			return "|"
		case token == "}" && depth > 0:
			depth--
			return ")"
		case token == "[" || token == `\` || token == "[!]":
			unclear = fmt.Errorf("at %s", token)
		case strings.HasPrefix(token, "[!"):
			return "[^" + token[2:]
		case token[0] == '[' || token[0] == '\\':
			return token
		}
		return regexp.QuoteMeta(token)
	})
	if unclear != nil {
		return nil, unclear
	}
	return regexp.Compile("^" + expression + "$")
}
