package revision

import (
	"testing"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/cli/outer"
	"github.com/ingot-ci/ingot/internal/source/gitrepo"
)

func TestAPullRequestLimitsTheScope(t *testing.T) {
	for name, test := range map[string]struct {
		options Options
		fork    bool
		want    cache.Scope
	}{
		"by default":        {Options{Scope: cache.Local}, false, cache.Branch},
		"local on request":  {Options{Scope: cache.Local, ScopeGiven: true}, false, cache.Local},
		"never trusted":     {Options{Scope: cache.Trusted, ScopeGiven: true}, false, cache.Branch},
		"a fork stays fork": {Options{Scope: cache.Local, ScopeGiven: true}, true, cache.Fork},
	} {
		if got := pullScope(test.options, &outer.Pull{Fork: test.fork}); got != test.want {
			t.Errorf("%s: got %s, want %s", name, got, test.want)
		}
	}
}

func TestTheEventDecidesWhichNamesARunHas(t *testing.T) {
	push := &outer.Build{Event: outer.Push, Branch: "outer"}
	for name, test := range map[string]struct {
		options     Options
		build       *outer.Build
		branch, tag string
	}{
		"git's own":            {Options{}, nil, "main", "v1"},
		"a push":               {Options{Event: "push"}, nil, "main", ""},
		"a tag":                {Options{Event: "tag", Branch: "given"}, nil, "", "v1"},
		"a pull request":       {Options{Event: "pull_request"}, nil, "", ""},
		"an outer push":        {Options{}, push, "outer", ""},
		"an outer push, a tag": {Options{Tag: "given"}, push, "outer", "given"},
	} {
		r := Revision{options: test.options, build: test.build}
		got := r.withNames(gitrepo.State{Branch: "main", Tag: "v1"})
		if got.Branch != test.branch || got.Tag != test.tag {
			t.Errorf("%s: got the branch %q and the tag %q", name, got.Branch, got.Tag)
		}
	}
}
