package signin

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"

	"golang.org/x/oauth2"

	"github.com/ingot-ci/ingot/internal/fault"
)

const (
	answerLimit = 8 << 20
	pageLimit   = 100
)

type forge struct {
	label, home      string
	authorize, token string
	scopes           []string
	// api gives the start of the paths that identify reads.
	api      func(address string) string
	identify func(context.Context, account) (Person, error)
}

var forges = map[string]forge{
	"github": {
		label:     "GitHub",
		home:      "https://github.com",
		authorize: "/login/oauth/authorize",
		token:     "/login/oauth/access_token",
		scopes:    []string{"read:org"},
		api:       githubAPI,
		identify:  readMemberships,
	},
	"gitea": {
		label:     "Gitea",
		authorize: "/login/oauth/authorize",
		token:     "/login/oauth/access_token",
		scopes:    []string{"read:user", "read:organization"},
		api:       func(address string) string { return address + "/api/v1" },
		identify:  readMemberships,
	},
	// GitLab's API lists groups only with read_api, which opens every repository too.
	"gitlab": {
		label:     "GitLab",
		home:      "https://gitlab.com",
		authorize: "/oauth/authorize",
		token:     "/oauth/token",
		scopes:    []string{"openid"},
		api:       func(address string) string { return address + "/oauth" },
		identify:  readUserinfo,
	},
}

func githubAPI(address string) string {
	if host := strings.TrimPrefix(lower(address), "https://"); host == "github.com" ||
		strings.HasSuffix(host, ".ghe.com") {
		return "https://api." + host
	}
	return address + "/api/v3"
}

func (f forge) flow(address string) flow {
	return flow{
		endpoint: oauth2.Endpoint{
			AuthURL:   address + f.authorize,
			TokenURL:  address + f.token,
			AuthStyle: oauth2.AuthStyleInParams,
		},
		scopes: f.scopes,
		identify: func(ctx context.Context, token *oauth2.Token, _ Attempt) (Person, error) {
			return f.identify(ctx, account{label: f.label, api: f.api(address), token: token})
		},
	}
}

// account reads a forge as the person who is signing in.
type account struct {
	label, api string
	token      *oauth2.Token
}

func get[T any](ctx context.Context, a account, path string) (answer T, err error) {
	task := "ask " + a.label + " about you"
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, a.api+path, nil)
	if err != nil {
		return answer, failure(task, err)
	}
	a.token.SetAuthHeader(request)
	request.Header.Set("Accept", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return answer, failure(task, err)
	}
	defer response.Body.Close()
	if status := response.StatusCode; status != http.StatusOK {
		err = fmt.Errorf("cannot %s: it answers %d %s", task, status, http.StatusText(status))
		if status == http.StatusUnauthorized || status == http.StatusForbidden {
			return answer, fault.Mistake(err, askAdmin)
		}
		return answer, fault.WithFix(err, askAdmin)
	}
	if err := json.NewDecoder(io.LimitReader(response.Body, answerLimit)).Decode(&answer); err != nil {
		return answer, failure(task, err)
	}
	return answer, nil
}

// list reads up to an empty page, since Gitea chooses the size of a page and does not always link to the next.
func list[T any](ctx context.Context, a account, path string) (all []T, err error) {
	for page := 1; page <= pageLimit; page++ {
		items, err := get[[]T](ctx, a, fmt.Sprintf("%s?page=%d&per_page=100&limit=100", path, page))
		if len(items) == 0 || err != nil {
			return all, err
		}
		all = append(all, items...)
	}
	return nil, fault.Mistake(fmt.Errorf("%s lists %d pages or more of your organizations or teams", a.label,
		pageLimit), "sign in with a token")
}

// organization has GitHub's and Gitea's field for the unique name. On GitHub, `name` is free text.
type organization struct {
	Login    string `json:"login"`
	Username string `json:"username"`
}

func (o organization) String() string { return lower(cmp.Or(o.Login, o.Username)) }

type team struct {
	// Only GitHub has a slug.
	Slug         string       `json:"slug"`
	Name         string       `json:"name"`
	Organization organization `json:"organization"`
}

// readMemberships serves GitHub and Gitea, whose paths agree.
func readMemberships(ctx context.Context, a account) (Person, error) {
	user, err := get[struct {
		ID    json.Number `json:"id"`
		Login string      `json:"login"`
	}](ctx, a, "/user")
	if err != nil {
		return Person{}, err
	}
	person := Person{Subject: user.ID.String(), Name: lower(user.Login)}
	organizations, err := list[organization](ctx, a, "/user/orgs")
	if err != nil {
		return Person{}, err
	}
	for _, o := range organizations {
		person.Groups = append(person.Groups, o.String())
	}
	teams, err := list[team](ctx, a, "/user/teams")
	for _, t := range teams {
		person.Groups = append(person.Groups, t.Organization.String()+"/"+lower(cmp.Or(t.Slug, t.Name)))
	}
	return person, err
}

// readUserinfo serves GitLab, which gives the login as the nickname, and all groups at once by their full paths.
func readUserinfo(ctx context.Context, a account) (Person, error) {
	info, err := get[struct {
		Subject string   `json:"sub"`
		Login   string   `json:"nickname"`
		Groups  []string `json:"groups"`
	}](ctx, a, "/userinfo")
	for i, group := range info.Groups {
		info.Groups[i] = lower(group)
	}
	return Person{Subject: info.Subject, Name: lower(info.Login), Groups: info.Groups}, err
}
