package server

import (
	"fmt"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/signin"
)

func (f *fixture) signIn(person signin.Person) *api.Client {
	f.Helper()
	session, err := f.server.sessions.OpenFor(f.ctx, person)
	must(f, err)
	return f.admin.As(session.Value)
}

var _ = add("AUserHasTheRolesThatAreGivenAtPresent", func(f *fixture) {
	f.start()
	runs := map[string]api.RunRef{}
	for _, project := range []string{"shop", "blog", "vault"} {
		runs[project] = api.RunRef{Run: f.send(f.prepare(project, "  a: {run: x}"))}
	}
	person := signin.Person{Subject: "1", Name: "developer@example.com", Groups: []string{"writers"}}
	f.requireRefusal(errOf(f.server.sessions.OpenFor(f.ctx, person)), connect.CodeUnauthenticated, "has no role")
	membership := api.Grant{User: "group:writers", Role: api.Member, Project: "shop"}
	call(f, f.admin, api.PutGrant, membership)
	call(f, f.admin, api.PutGrant, api.Grant{User: "*@Example.com", Role: api.Reader, Project: "blog"})
	for _, name := range []string{"sub:x@example.com", "x@notexample.com", "group:writers"} {
		f.requireRefusal(errOf(f.server.sessions.OpenFor(f.ctx, signin.Person{Subject: "2", Name: name})),
			connect.CodeUnauthenticated, "has no role")
	}
	user := f.signIn(person)
	f.requireEqual(fmt.Sprint(call(f, user, api.View, api.None{}).Projects), "[{blog read-only  } {shop member  }]")
	f.requireEqual(fmt.Sprint(len(call(f, user, api.ListRuns, api.RunFilter{}).Items)), "2")
	call(f, user, api.GetRun, runs["blog"])
	f.requireRefusal(errOf(api.Cancel.Call(f.ctx, user, runs["blog"])), connect.CodePermissionDenied, "read-only")
	f.requireRefusal(errOf(api.Submit.Call(f.ctx, user, f.prepare("blog", "  a: {run: x}"))),
		connect.CodePermissionDenied, "read-only")
	f.requireRefusal(errOf(api.GetRun.Call(f.ctx, user, runs["vault"])), connect.CodeNotFound, "no run")
	call(f, user, api.Cancel, runs["shop"])
	call(f, f.admin, api.DeleteGrant, membership)
	f.requireRefusal(errOf(api.GetRun.Call(f.ctx, user, runs["shop"])), connect.CodeNotFound, "no run")

	person.Subject = "3"
	f.requireRefusal(errOf(f.server.sessions.OpenFor(f.ctx, person)), connect.CodePermissionDenied, "another account")
	call(f, f.admin, api.ForgetUser, api.NameRef{Name: person.Name})
	f.requireRefusal(errOf(api.View.Call(f.ctx, user, api.None{})), connect.CodeUnauthenticated, "session has ended")
	f.signIn(person)

	// A session ends with the token that has opened it.
	token := call(f, f.admin, api.CreateToken, api.Token{
		Name:    "brief",
		Role:    api.Admin,
		Expires: f.run(runs["shop"].Run).Started.AddDate(0, 0, 1),
	})
	session, err := f.server.sessions.WithToken(f.ctx, token.Value+"\r\n")
	must(f, err)
	f.requireRefusal(errOf(f.server.sessions.WithToken(f.ctx, session.Value)), connect.CodeUnauthenticated, "unknown")
	f.requireEqual(call(f, f.admin.As(session.Value), api.View, api.None{}).Name, "token:brief")
	call(f, f.admin, api.RevokeToken, api.NameRef{Name: "brief"})
	f.requireRefusal(errOf(api.View.Call(f.ctx, f.admin.As(session.Value), api.None{})),
		connect.CodeUnauthenticated, "session has ended")
	f.requireRefusal(errOf(f.server.sessions.Finish(f.ctx, "made-up", nil)),
		connect.CodeUnauthenticated, "another browser")
})
