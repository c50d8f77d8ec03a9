package signin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/ingot-ci/ingot/internal/fault"
)

func (p Provider) discover(ctx context.Context) (flow, error) {
	issuer, err := oidc.NewProvider(ctx, p.URL)
	if other, ok := errors.AsType[*oidc.IssuerMismatchError](err); ok {
		return flow{}, fault.Mistake(fmt.Errorf("the provider at %s calls itself %.200q", p.URL, other.Discovered),
			"give the issuer's URL exactly as it does")
	} else if _, ok := errors.AsType[*url.Error](err); ok {
		return flow{}, failure("reach "+p.Label(), err)
	}
	var offers struct {
		Keys        string   `json:"jwks_uri"`
		Scopes      []string `json:"scopes_supported"`
		AuthMethods []string `json:"token_endpoint_auth_methods_supported"`
	}
	if err != nil || issuer.Claims(&offers) != nil {
		return flow{}, fault.WithFix(fmt.Errorf("%s/.well-known/openid-configuration describes no provider",
			p.address()), "check that the URL is the issuer's, and that it is up")
	}
	f := flow{endpoint: issuer.Endpoint(), scopes: []string{oidc.ScopeOpenID}}
	if info := issuer.UserInfoEndpoint(); !isSecure(f.endpoint.AuthURL) ||
		!isSecure(f.endpoint.TokenURL) || !isSecure(offers.Keys) || info != "" && !isSecure(info) {
		return flow{}, fault.Mistake(fmt.Errorf("an endpoint of %s is missing, or is not HTTPS", p.URL),
			"correct the public address in the provider's settings")
	}
	// Some providers refuse a scope that they do not know, and some give groups only with the profile.
	for _, scope := range []string{"email", "profile", "groups"} {
		if slices.Contains(offers.Scopes, scope) || offers.Scopes == nil && scope != "groups" {
			f.scopes = append(f.scopes, scope)
		}
	}
	// Left to itself, the library would try one way and then the other, which may spend the code.
	f.endpoint.AuthStyle = oauth2.AuthStyleInHeader
	if p.Secret == "" || slices.Contains(offers.AuthMethods, "client_secret_post") &&
		!slices.Contains(offers.AuthMethods, "client_secret_basic") {
		f.endpoint.AuthStyle = oauth2.AuthStyleInParams
	}
	f.identify = func(ctx context.Context, token *oauth2.Token, attempt Attempt) (Person, error) {
		return p.identify(ctx, issuer, token, attempt)
	}
	return f, nil
}

// claims come from an ID token or from userinfo.
type claims struct {
	Email string `json:"email"`
	// Verified is a string with some providers.
	Verified json.RawMessage `json:"email_verified"`
	Groups   names           `json:"groups"`
	Party    string          `json:"azp"`
}

// names is a list, or one name alone.
type names []string

func (n *names) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(n))
}

// email is "" unless the provider vouches for it.
func (c claims) email() string {
	if strings.Trim(string(c.Verified), `"`) != "true" ||
		!strings.Contains(c.Email, "@") || strings.Contains(c.Email, ":") {
		return ""
	}
	return lower(c.Email)
}

func (p Provider) identify(
	ctx context.Context,
	issuer *oidc.Provider,
	token *oauth2.Token,
	attempt Attempt,
) (Person, error) {
	invalid := func(why string) error {
		return fault.Mistake(fmt.Errorf("the ID token from %s %s", p.Label(), why), askAdmin)
	}
	raw, _ := token.Extra("id_token").(string)
	id, err := issuer.Verifier(&oidc.Config{ClientID: p.ClientID}).Verify(ctx, raw)
	var own, more claims
	switch _, expired := errors.AsType[*oidc.TokenExpiredError](err); {
	case expired:
		return Person{}, invalid("has expired, or a clock is wrong")
	case err != nil:
		return Person{}, invalid("is missing, or its signature, issuer or audience is not the expected one")
	case !matches(attempt.Nonce, id.Nonce):
		return Person{}, invalid("belongs to another sign-in")
	case id.Claims(&own) != nil:
		return Person{}, invalid("has an email or groups of an unknown form")
	case own.Party != "" && own.Party != p.ClientID:
		return Person{}, invalid("was given to another application")
	}
	if (own.email() == "" || own.Groups == nil) && issuer.UserInfoEndpoint() != "" {
		info, err := issuer.UserInfo(ctx, oauth2.StaticTokenSource(token))
		if err == nil {
			err = info.Claims(&more)
		}
		if err != nil {
			return Person{}, failure("ask "+p.Label()+" about you", err)
		}
		if info.Subject != id.Subject {
			return Person{}, invalid("is not about the person that its userinfo describes")
		}
	}
	name := cmp.Or(own.email(), more.email(), "sub:"+id.Subject)
	return Person{Subject: id.Subject, Name: name, Groups: slices.Concat(own.Groups, more.Groups)}, nil
}
