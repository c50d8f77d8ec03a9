package signin

import (
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"slices"
	"strings"
	"testing"

	"code.gitea.io/sdk/gitea"
	"golang.org/x/net/html"

	"github.com/ingot-ci/ingot/internal/fleet/servertest"
)

// submit sends the page's form that has a field of the first name, with its hidden fields and the pairs.
func submit(t *testing.T, browser *http.Client, page *http.Response, pairs ...string) *http.Response {
	t.Helper()
	defer page.Body.Close()
	attribute := func(n *html.Node, name string) string {
		if i := slices.IndexFunc(n.Attr, func(a html.Attribute) bool { return a.Key == name }); i >= 0 {
			return n.Attr[i].Val
		}
		return ""
	}
	for form := range must(html.Parse(page.Body)).Descendants() {
		if form.Data != "form" {
			continue
		}
		values := url.Values{}
		for field := range form.Descendants() {
			if name := attribute(field, "name"); attribute(field, "type") == "hidden" || name == pairs[0] {
				values.Set(name, attribute(field, "value"))
			}
		}
		if values.Has(pairs[0]) {
			for pair := range slices.Chunk(pairs, 2) {
				values.Set(pair[0], pair[1])
			}
			return must(browser.PostForm(must(page.Request.URL.Parse(attribute(form, "action"))).String(),
				values)) //nolint:bodyclose // The caller closes it.
		}
	}
	t.Fatalf("%s (%s) has no form with %s", page.Request.URL, page.Status, pairs[0])
	return nil
}

// visit signs in to Gitea in a new browser, and answers its question whether to grant access.
func visit(t *testing.T, p Provider, user servertest.GiteaUser, granted string) (Attempt, url.Values) {
	browser := &http.Client{
		Jar: must(cookiejar.New(nil)),
		CheckRedirect: func(next *http.Request, _ []*http.Request) error {
			if strings.HasPrefix(next.URL.String(), callback) {
				return http.ErrUseLastResponse
			}
			return nil
		},
	}
	location, attempt, err := p.Begin(t.Context())
	servertest.Must(t, err)
	page := must(browser.Get(location)) //nolint:bodyclose // submit closes it.
	for _, answers := range [][]string{{"user_name", user.Name, "password", user.Password}, {"granted", granted}} {
		page = submit(t, browser, page, answers...)
	}
	defer page.Body.Close()
	return attempt, must(page.Location()).Query()
}

func TestGitea(t *testing.T) {
	forge := servertest.StartGitea(t)
	admin := forge.Admin.Client
	user := forge.CreateUser("Maintainer")
	for _, name := range []string{"Works", "others"} {
		_, _, err := admin.CreateOrg(gitea.CreateOrgOption{Name: name, Visibility: gitea.VisibleTypePrivate})
		servertest.Must(t, err)
	}
	asForge := []string{"works"}
	asOIDC := []string{"Works"}
	// A page holds 50.
	for i := range 51 {
		name := fmt.Sprintf("team%02d", i)
		team, _, err := admin.CreateTeam("Works", gitea.CreateTeamOption{
			Name:       name,
			Permission: gitea.AccessModeRead,
			Units:      []gitea.RepoUnitType{gitea.RepoUnitCode},
		})
		servertest.Must(t, err)
		must(admin.AddTeamMember(team.ID, user.Name))
		asForge = append(asForge, "works/"+name)
		asOIDC = append(asOIDC, "Works:"+name)
	}
	subject := forge.URL + "#2"
	for kind, want := range map[string]Person{
		"gitea":  {Subject: subject, Name: "maintainer", Groups: asForge},
		kindOIDC: {Subject: subject, Name: "maintainer@example.com", Groups: asOIDC},
	} {
		t.Run(kind, func(t *testing.T) {
			app, _, err := admin.CreateOauth2(gitea.CreateOauth2Option{
				Name:               kind,
				ConfidentialClient: true,
				RedirectURIs:       []string{callback},
			})
			servertest.Must(t, err)
			p := Provider{
				Kind:     kind,
				URL:      forge.URL,
				ClientID: app.ClientID,
				Secret:   app.ClientSecret,
				Callback: callback,
			}
			servertest.Must(t, p.Check(t.Context()))

			attempt, query := visit(t, p, user, "false")
			_, err = p.Finish(t.Context(), attempt, query)
			wantError(t, err, true, "access_denied")

			attempt, query = visit(t, p, user, "true")
			stolen := attempt
			misconfigured := p
			stolen.Verifier = strings.Repeat("a", 43)
			misconfigured.Secret = clientSecret
			_, err = p.Finish(t.Context(), stolen, query)
			wantError(t, err, true, "refused")
			_, err = misconfigured.Finish(t.Context(), attempt, query)
			wantError(t, err, true, "refused")
			person, err := p.Finish(t.Context(), attempt, query)
			servertest.Must(t, err)
			equal(t, person, want)
			_, err = p.Finish(t.Context(), attempt, query)
			wantError(t, err, true, "refused")
		})
	}
}
