package auth

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
)

func TestAPatternMeansOnlyWhomItNames(t *testing.T) {
	user := &Caller{user: record.Session{Name: "ann@example.com", Groups: []string{"ops"}}}
	// A user's token has the user's name, and must not pass for a token of that name.
	user.token.Name = user.user.Name
	callers := map[string]*Caller{
		"user":    user,
		"login":   {user: record.Session{Name: "bob", Groups: []string{"ops"}, FoldsCase: true}},
		"subject": {user: record.Session{Name: "sub:eve@example.com"}},
		"token":   {token: api.Token{ID: "abc", Name: "bob"}},
		"unnamed": {token: api.Token{ID: "def"}},
	}
	for pattern, want := range map[string]string{
		"ann@example.com":       "user",
		"*@example.com":         "user",
		"*@ample.com":           "",
		"sub:eve@example.com":   "subject",
		"bob":                   "login",
		"group:ops":             "login user",
		"group:Ops":             "login",
		"token:bob":             "token",
		"token:def":             "unnamed",
		"token:ann@example.com": "",
		"token:":                "",
		"":                      "",
	} {
		var meant []string
		for _, name := range slices.Sorted(maps.Keys(callers)) {
			if callers[name].Matches(pattern) {
				meant = append(meant, name)
			}
		}
		if got := strings.Join(meant, " "); got != want {
			t.Errorf("%q means %q, want %q", pattern, got, want)
		}
	}
}

func TestARequestIsAboutAProjectInWhichItsRouteIsOpen(t *testing.T) {
	forMembers := &api.Route{Roles: []api.Role{api.Member, api.Admin}}
	member := &Caller{Role: api.Member, roles: roles{"shop": api.Member}, route: forMembers}
	mixed := &Caller{Role: api.Member, roles: roles{"shop": api.Member, allProjects: api.Reader}, route: forMembers}
	admin := &Caller{Role: api.Admin, roles: roles{allProjects: api.Admin}, route: forMembers}

	for i, test := range []struct {
		caller *Caller
		named  string
		// want is the project, or else the code of the refusal.
		want string
	}{
		{member, "", "shop"},
		{member, "blog", "permission_denied"},
		{member, api.ReleaseProject, "permission_denied"},
		{mixed, "shop", "shop"},
		{mixed, "blog", "permission_denied"},
		{mixed, "", "invalid_argument"},
		{mixed, api.ReleaseProject, "invalid_argument"},
		{admin, "new", "new"},
		{admin, ".hidden", "invalid_argument"},
		{admin, api.ReleaseProject, api.ReleaseProject},
	} {
		got, err := test.caller.Project(test.named)
		if err != nil {
			got = connect.CodeOf(err).String()
		}
		if got != test.want {
			t.Errorf("case %d: %q gives %s, want %s", i, test.named, got, test.want)
		}
	}
}
