// Package signin asks an OIDC provider or a forge who a person is, by the
// authorization code flow with PKCE. It keeps no state and no token.
package signin

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/ingot-ci/ingot/internal/fault"
)

// Provider is where people sign in.
type Provider struct {
	// Kind is oidc, github, gitlab or gitea.
	Kind string
	// URL is the issuer, or the forge's address. It may be "" for github.com and gitlab.com.
	URL              string
	ClientID, Secret string
	// Callback is the server's address to which the provider sends the browser back.
	Callback string
}

// Attempt ties the provider's answer to the browser that began. Nobody else may read or change it.
type Attempt struct {
	State    string `json:"state"`
	Verifier string `json:"verifier"`
	Nonce    string `json:"nonce,omitempty"`
}

// Person is who signed in.
type Person struct {
	// Subject outlasts a change of name: it is the provider's URL, "#" and its id for the person.
	Subject string
	// Name is a forge's login or a verified email address, in lower case, or else "sub:" and the id.
	Name string
	// Groups are sorted. Those of a forge are ORG and ORG/TEAM, in lower case.
	Groups []string
}

// flow is what differs between kinds of provider.
type flow struct {
	endpoint oauth2.Endpoint
	scopes   []string
	// identify gives the provider's own id as the Subject.
	identify func(context.Context, *oauth2.Token, Attempt) (Person, error)
}

const (
	kindOIDC = "oidc"
	tryAgain = "sign in again"
	askAdmin = "sign in again; if that fails, ask an admin to check the settings for signing in"
)

// client follows no redirect, which could carry the secret or a token elsewhere.
var client = &http.Client{
	Timeout:       30 * time.Second,
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Check tells an admin what is wrong with the settings. It cannot know whether the secret is right.
func (p Provider) Check(ctx context.Context) error {
	_, err := p.flow(ctx)
	return err
}

// Label names the provider on a button.
func (p Provider) Label() string {
	if f, ok := forges[p.Kind]; ok {
		return f.label
	}
	if issuer, err := url.Parse(p.URL); err == nil && issuer.Host != "" {
		return issuer.Host
	}
	return "OIDC"
}

func (p Provider) address() string {
	return strings.TrimRight(cmp.Or(p.URL, forges[p.Kind].home), "/")
}

func (p Provider) flow(ctx context.Context) (flow, error) {
	f, isForge := forges[p.Kind]
	switch {
	case !isForge && p.Kind != kindOIDC:
		return flow{}, fault.Mistake(fmt.Errorf("%q is no kind of provider", p.Kind),
			"choose oidc, github, gitlab or gitea")
	case !isSecure(p.address()) || strings.ContainsAny(p.URL, "?#"):
		return flow{}, fault.Mistake(errors.New("the provider's URL is missing or not valid"),
			"give an https:// URL, or http:// on loopback, without a user or a query")
	case p.ClientID == "":
		return flow{}, fault.Mistake(errors.New("the client id is missing"),
			"register an OAuth application with the provider, and give its id")
	case isForge:
		return f.flow(p.address()), nil
	}
	return p.discover(oidc.ClientContext(ctx, client))
}

func isSecure(address string) bool {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Hostname() == "" || parsed.User != nil {
		return false
	}
	ip, _ := netip.ParseAddr(parsed.Hostname())
	return parsed.Scheme == "https" || parsed.Scheme == "http" && (ip.IsLoopback() || parsed.Hostname() == "localhost")
}

func (p Provider) config(f flow) *oauth2.Config {
	return &oauth2.Config{
		ClientID:     p.ClientID,
		ClientSecret: p.Secret,
		RedirectURL:  p.Callback,
		Endpoint:     f.endpoint,
		Scopes:       f.scopes,
	}
}

// Begin returns where to send the browser, and what Finish will need.
func (p Provider) Begin(ctx context.Context) (location string, attempt Attempt, err error) {
	f, err := p.flow(ctx)
	if err != nil {
		return "", Attempt{}, err
	}
	attempt = Attempt{State: rand.Text(), Verifier: oauth2.GenerateVerifier()}
	options := []oauth2.AuthCodeOption{oauth2.S256ChallengeOption(attempt.Verifier)}
	if p.Kind == kindOIDC {
		attempt.Nonce = rand.Text()
		options = append(options, oidc.Nonce(attempt.Nonce))
	}
	return p.config(f).AuthCodeURL(attempt.State, options...), attempt, nil
}

// Finish takes the query with which the browser came back. Its errors are fit to show to that person.
func (p Provider) Finish(ctx context.Context, attempt Attempt, query url.Values) (Person, error) {
	switch {
	case !matches(attempt.State, query.Get("state")):
		return Person{}, fault.Mistake(errors.New("this sign-in was not begun in this browser, or a newer one has replaced it"), tryAgain)
	case query.Has("error"):
		return Person{}, p.refusal(query.Get("error"))
	case query.Get("code") == "":
		return Person{}, fault.Mistake(fmt.Errorf("%s sent no code", p.Label()), tryAgain)
	}
	f, err := p.flow(ctx)
	if err != nil {
		return Person{}, err
	}
	ctx = oidc.ClientContext(ctx, client)
	token, err := p.config(f).Exchange(ctx, query.Get("code"), oauth2.VerifierOption(attempt.Verifier))
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok &&
		answer.ErrorCode != "" && answer.Response.StatusCode < http.StatusInternalServerError {
		return Person{}, p.refusal(answer.ErrorCode)
	} else if err != nil {
		return Person{}, failure("get a token from "+p.Label(), err)
	}
	person, err := f.identify(ctx, token, attempt)
	if err != nil {
		return Person{}, err
	}
	if person.Subject == "" || person.Name == "" {
		return Person{}, fault.WithFix(fmt.Errorf("%s did not say who you are", p.Label()), askAdmin)
	}
	person.Subject = p.address() + "#" + person.Subject
	slices.Sort(person.Groups)
	person.Groups = slices.Compact(person.Groups)
	return person, nil
}

func matches(want, got string) bool {
	return want != "" && subtle.ConstantTimeCompare([]byte(want), []byte(got)) == 1
}

var errorCode = regexp.MustCompile(`^[a-z_]{1,40}$`)

// refusal leaves out the provider's description, which may quote what it was sent.
func (p Provider) refusal(code string) error {
	if !errorCode.MatchString(code) {
		code = "no reason that can be shown"
	}
	return fault.Mistake(fmt.Errorf("%s refused the sign-in: %s", p.Label(), code), askAdmin)
}

// failure keeps only a cause in the network, as the libraries' other errors quote whole answers.
func failure(task string, err error) error {
	if network, ok := errors.AsType[*url.Error](err); ok {
		return fault.WithFix(fmt.Errorf("cannot %s: %w", task, network.Err), askAdmin)
	}
	return fault.WithFix(fmt.Errorf("cannot %s: its answer is an error, or not valid", task), askAdmin)
}

// lower changes only ASCII letters. Unicode's rules would make the Kelvin sign a k, and so one person another.
func lower(name string) string {
	return strings.Map(func(r rune) rune {
		if 'A' <= r && r <= 'Z' {
			return r - 'A' + 'a'
		}
		return r
	}, name)
}
