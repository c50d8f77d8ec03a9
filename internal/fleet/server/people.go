package server

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/internal/fleet/signin"
	"github.com/ingot-ci/ingot/internal/fleet/web"
)

const signInSetting = "provider of sign-in"

// is reports whether a bearer is meant by NAME, *@DOMAIN, group:NAME or token:NAME.
func (b *bearer) is(who string) bool {
	if name, found := strings.CutPrefix(who, "token:"); found || b.user.Name == "" {
		return found && name != "" && (name == b.token.Name || name == b.token.ID) && b.user.Name == ""
	} else if group, found := strings.CutPrefix(who, "group:"); found {
		return slices.Contains(b.user.Groups, group) ||
			b.user.FoldsCase && slices.Contains(b.user.Groups, strings.ToLower(group))
	} else if strings.HasPrefix(b.user.Name, "sub:") {
		// That is no address, whatever it looks like.
		return who == b.user.Name
	} else if domain, found := strings.CutPrefix(who, "*@"); found {
		return strings.HasSuffix(b.user.Name, "@"+domain)
	}
	return who == b.user.Name
}

// spell gives a login or an address the case in which it signs in.
func spell(who string) string {
	if strings.Contains(who, ":") {
		return who
	}
	return strings.ToLower(who)
}

func (s *Server) findRoles(ctx context.Context, b *bearer) error {
	grants, err := s.db.Users().Grants(ctx)
	b.roles = roles{}
	for _, grant := range convert.Each(grants, convert.ToAPIGrant) {
		if b.is(grant.User) {
			b.roles[grant.Project], b.role = higher(b.roles[grant.Project], grant.Role), higher(b.role, grant.Role)
		}
	}
	b.token = (api.Token{Name: b.user.Name, Role: b.role})
	if err == nil && b.role == "" {
		return refuse(connect.CodeUnauthenticated,
			"%s has no role on this server; an admin gives one with `ingot admin user set %[1]s --project NAME`",
			b.user.Name)
	}
	return err
}

func describeGrant(g api.Grant) string {
	return fmt.Sprintf("%s in %s", g.User, cmp.Or(g.Project, "all projects"))
}

func (s *Server) putGrant(ctx context.Context, b *bearer, g api.Grant) error {
	g.User = spell(g.User)
	switch err := cmp.Or(checkName("a user", g.User), checkName("a project", cmp.Or(g.Project, "all"))); {
	case err != nil:
		return err
	case strings.HasPrefix(g.User, "token:"):
		return invalid("a token has the role that it was created with")
	case strings.Contains(strings.TrimPrefix(g.User, "*@"), "*"):
		return invalid("a user is NAME, *@DOMAIN or group:NAME")
	case strings.Contains(g.User, "@") && !strings.Contains(g.User, ":") && s.signsInByForge(ctx):
		return invalid("users sign in through a forge, and so are known by their logins and not by addresses")
	case !slices.Contains(ranks, g.Role):
		return invalid("there is no role %.50q for users; choose from admin, member and read-only", g.Role)
	case g.Role == api.Member && g.Project == "":
		return invalid("a member needs a project")
	case g.Role == api.Admin && g.Project != "":
		return invalid("an admin has no project; leave out --project, and unset INGOT_PROJECT")
	}
	return s.audited(ctx, b, "give the role "+string(g.Role)+" to", describeGrant(g), func(tx database.Tx) error {
		if g.Project != "" {
			if err := tx.Projects().Add(ctx, g.Project); err != nil {
				return err
			}
		}
		return tx.Users().PutGrant(ctx, convert.ToRecordGrant(g))
	})
}

func (s *Server) deleteGrant(ctx context.Context, b *bearer, g api.Grant) error {
	g.User, g.Project = printable(spell(g.User)), printable(g.Project)
	err := s.audited(ctx, b, "take the role from", describeGrant(g),
		func(tx database.Tx) error { return tx.Users().DeleteGrant(ctx, convert.ToRecordGrant(g)) })
	return lacks(err, "there is no role of %s", describeGrant(g))
}

func (s *Server) forgetUser(ctx context.Context, b *bearer, named api.NameRef) error {
	name := printable(spell(named.Name))
	err := s.audited(ctx, b, "forget user", name, func(tx database.Tx) error { return tx.Users().Forget(ctx, name) })
	return lacks(err, "no one has signed in as %s", name)
}

// provider is database.ErrNotFound where there are only tokens.
func (s *Server) provider(ctx context.Context) (signin.Provider, error) {
	var set api.SignIn
	data, err := s.db.Settings().Get(ctx, signInSetting)
	if err == nil {
		data, err = s.safe.open(signInSetting, data)
	}
	if err == nil {
		err = json.Unmarshal(data, &set)
	}
	if err == nil && set.Provider == "" {
		err = database.ErrNotFound
	}
	return s.providerOf(set), err
}

func (s *Server) signsInByForge(ctx context.Context) bool {
	provider, err := s.provider(ctx)
	return err == nil && provider.Kind != "oidc"
}

func (s *Server) providerOf(set api.SignIn) signin.Provider {
	return signin.Provider{
		Kind:     set.Provider,
		URL:      set.URL,
		ClientID: set.ClientID,
		Secret:   set.Secret,
		Callback: s.URL + web.CallbackPath,
	}
}

func (s *Server) putSignIn(ctx context.Context, b *bearer, set api.SignIn) error {
	if set.Provider != "" {
		if err := s.providerOf(set).Check(ctx); err != nil {
			return outward(err)
		}
	}
	earlier, _ := s.provider(ctx)
	data, _ := json.Marshal(set)
	return s.audited(ctx, b, "set sign-in to", printable(cmp.Or(set.Provider, "tokens alone")+" "+set.URL),
		func(tx database.Tx) error {
			if earlier.Kind != set.Provider || earlier.URL != set.URL {
				if err := tx.Users().ForgetAll(ctx); err != nil {
					return err
				}
			}
			return tx.Settings().Put(ctx, signInSetting, s.safe.seal(signInSetting, data))
		})
}
