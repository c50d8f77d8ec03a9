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

// providerMetadata has the fields of a provider's discovery document that the OIDC library does not expose.
type providerMetadata struct {
	KeysURL     string   `json:"jwks_uri"`
	Scopes      []string `json:"scopes_supported"`
	AuthMethods []string `json:"token_endpoint_auth_methods_supported"`
}

// discover returns the flow of an OIDC provider, from its discovery document.
func (p Provider) discover(ctx context.Context) (flow, error) {
	issuer, err := oidc.NewProvider(ctx, p.URL)
	if err != nil {
		return flow{}, p.discoveryError(err)
	}
	var metadata providerMetadata
	if err := issuer.Claims(&metadata); err != nil {
		return flow{}, p.discoveryError(err)
	}

	endpoint := issuer.Endpoint()
	addresses := []string{endpoint.AuthURL, endpoint.TokenURL, metadata.KeysURL}
	if userinfo := issuer.UserInfoEndpoint(); userinfo != "" {
		addresses = append(addresses, userinfo)
	}
	for _, address := range addresses {
		if !isSecure(address) {
			err := fmt.Errorf("an endpoint of %s is missing, or is not HTTPS", p.URL)
			return flow{}, fault.Mistake(err, "correct the public address in the provider's settings")
		}
	}

	endpoint.AuthStyle = p.authStyle(metadata.AuthMethods)
	return flow{
		endpoint: endpoint,
		scopes:   scopesToRequest(metadata.Scopes),
		identify: func(ctx context.Context, token *oauth2.Token, attempt Attempt) (Person, error) {
			return p.identify(ctx, issuer, token, attempt)
		},
	}, nil
}

// discoveryError describes the failure to read the discovery document.
func (p Provider) discoveryError(err error) error {
	if mismatch, isMismatch := errors.AsType[*oidc.IssuerMismatchError](err); isMismatch {
		err := fmt.Errorf("the provider at %s calls itself %.200q", p.URL, mismatch.Discovered)
		return fault.Mistake(err, "give the issuer's URL exactly as it does")
	}
	if _, isNetworkError := errors.AsType[*url.Error](err); isNetworkError {
		return requestError("reach "+p.Label(), err)
	}
	err = fmt.Errorf("%s/.well-known/openid-configuration describes no provider", p.address())
	return fault.WithFix(err, "check that the URL is the issuer's, and that it is up")
}

// scopesToRequest returns the wanted scopes that a provider supports, as some providers refuse a scope that they do not
// know. The scope "profile" is wanted because some providers give groups only with it.
func scopesToRequest(supported []string) []string {
	// A provider that lists no scopes gets the standard ones.
	if supported == nil {
		return []string{oidc.ScopeOpenID, "email", "profile"}
	}
	scopes := []string{oidc.ScopeOpenID}
	for _, scope := range []string{"email", "profile", "groups"} {
		if slices.Contains(supported, scope) {
			scopes = append(scopes, scope)
		}
	}
	return scopes
}

// authStyle chooses how to send the client's credentials. Left to itself, the library would try one style and then the
// other, and the first try may use up the authorization code.
func (p Provider) authStyle(supported []string) oauth2.AuthStyle {
	onlyInParams := slices.Contains(supported, "client_secret_post") &&
		!slices.Contains(supported, "client_secret_basic")
	if p.Secret == "" || onlyInParams {
		return oauth2.AuthStyleInParams
	}
	return oauth2.AuthStyleInHeader
}

// claims holds what an ID token or the userinfo endpoint says about a user.
type claims struct {
	Email string `json:"email"`
	// EmailVerified is a boolean, or with some providers a string.
	EmailVerified json.RawMessage `json:"email_verified"`
	Groups        stringList      `json:"groups"`
	// AuthorizedParty is the client to which the token was issued.
	AuthorizedParty string `json:"azp"`
}

// stringList is a JSON array of strings, or a single string.
type stringList []string

func (l *stringList) UnmarshalJSON(data []byte) error {
	if data[0] == '"' {
		data = slices.Concat([]byte("["), data, []byte("]"))
	}
	return json.Unmarshal(data, (*[]string)(l))
}

// verifiedEmail returns the email address if the provider has verified it, and otherwise "". It refuses an address
// with a colon, which could pose as a name of the form "sub:ID".
func (c claims) verifiedEmail() string {
	isVerified := strings.Trim(string(c.EmailVerified), `"`) == "true"
	if !isVerified || !strings.Contains(c.Email, "@") || strings.Contains(c.Email, ":") {
		return ""
	}
	return lowerASCII(c.Email)
}

// identify returns the user that an ID token describes. If the token lacks a verified email address or groups, it also
// asks the userinfo endpoint.
func (p Provider) identify(
	ctx context.Context,
	issuer *oidc.Provider,
	token *oauth2.Token,
	attempt Attempt,
) (Person, error) {
	subject, fromToken, err := p.verifyIDToken(ctx, issuer, token, attempt)
	if err != nil {
		return Person{}, err
	}
	var fromUserinfo claims
	isIncomplete := fromToken.verifiedEmail() == "" || fromToken.Groups == nil
	if isIncomplete && issuer.UserInfoEndpoint() != "" {
		fromUserinfo, err = p.fetchUserinfo(ctx, issuer, token, subject)
		if err != nil {
			return Person{}, err
		}
	}

	name := fromToken.verifiedEmail()
	if name == "" {
		name = fromUserinfo.verifiedEmail()
	}
	return Person{
		Subject: subject,
		Name:    cmp.Or(name, "sub:"+subject),
		Groups:  slices.Concat(fromToken.Groups, fromUserinfo.Groups),
	}, nil
}

// verifyIDToken checks that the ID token in a token response is genuine, and was issued for this sign-in.
func (p Provider) verifyIDToken(
	ctx context.Context,
	issuer *oidc.Provider,
	token *oauth2.Token,
	attempt Attempt,
) (subject string, found claims, err error) {
	raw, _ := token.Extra("id_token").(string)
	idToken, err := issuer.Verifier(&oidc.Config{ClientID: p.ClientID}).Verify(ctx, raw)
	if _, hasExpired := errors.AsType[*oidc.TokenExpiredError](err); hasExpired {
		return "", claims{}, p.invalidIDToken("has expired, or a clock is wrong")
	}
	if err != nil {
		const problem = "is missing, or its signature, issuer or audience is not the expected one"
		return "", claims{}, p.invalidIDToken(problem)
	}
	if !matchesSecret(attempt.Nonce, idToken.Nonce) {
		return "", claims{}, p.invalidIDToken("belongs to another sign-in")
	}
	if err := idToken.Claims(&found); err != nil {
		return "", claims{}, p.invalidIDToken("has an email or groups of an unknown form")
	}
	if found.AuthorizedParty != "" && found.AuthorizedParty != p.ClientID {
		return "", claims{}, p.invalidIDToken("was given to another application")
	}
	return idToken.Subject, found, nil
}

// fetchUserinfo returns the claims at the userinfo endpoint, which must be about the ID token's subject.
func (p Provider) fetchUserinfo(
	ctx context.Context,
	issuer *oidc.Provider,
	token *oauth2.Token,
	subject string,
) (claims, error) {
	task := "ask " + p.Label() + " about you"
	info, err := issuer.UserInfo(ctx, oauth2.StaticTokenSource(token))
	if err != nil {
		return claims{}, requestError(task, err)
	}
	var found claims
	if err := info.Claims(&found); err != nil {
		return claims{}, requestError(task, err)
	}
	if info.Subject != subject {
		return claims{}, p.invalidIDToken("is not about the person that its userinfo describes")
	}
	return found, nil
}

func (p Provider) invalidIDToken(problem string) error {
	return fault.Mistake(fmt.Errorf("the ID token from %s %s", p.Label(), problem), askAdmin)
}
