package gitrepo

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fault"
)

// sealed keeps the settings of the server's account from git: its credential
// helpers, .netrc, filters, attributes and rewritten URLs.
var sealed = []string{
	"HOME=" + os.DevNull, "XDG_CONFIG_HOME=" + os.DevNull, "NETRC=" + os.DevNull, "GIT_CONFIG_GLOBAL=" + os.DevNull,
	"GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_CONFIG_COUNT=0", "GIT_CONFIG_PARAMETERS=", "GIT_ASKPASS=",
	"GIT_TRACE_REDACT=1",
}

// access is a remote that the server may read, and how.
type access struct {
	location
	user, password string
	// own is the project's repository, which the admin chose. Any other was named in a commit.
	own       bool
	redirects bool
}

func (m Mirror) own() (store, error) {
	l, err := parseLocation(m.URL)
	if err != nil {
		return store{}, err
	}
	dir, err := filepath.Abs(m.Dir)
	return store{dir: dir, access: access{location: l, user: m.User, password: m.Password, own: true}}, err
}

// other decides how to read a URL that a commit of the repository at base names.
// It is the only way to a store of another repository, and a store that was
// filled with the password has another folder than one that was filled without.
func (m Mirror) other(base location, url string) (store, error) {
	own, err := m.own()
	if err != nil {
		return store{}, err
	}
	l, err := base.resolve(url)
	if err != nil {
		return store{}, fault.Mistake(err,
			fault.Fix(err)+"; if it is private, an admin allows it with `ingot admin repo connect --read URL`")
	}
	listed := slices.ContainsFunc(m.Reads, func(entry string) bool {
		allowed, err := parseLocation(entry)
		return err == nil && allowed.covers(l)
	})
	a := access{location: l}
	switch {
	case own.is(l):
		a.location = own.location
		a.user = m.User
		a.password = m.Password
	case listed && !m.Stranger:
		a.user = m.User
		a.password = m.Password
	case l.protocol == "https" && !m.Stranger:
		a.redirects = true
	case l.isHTTP() && (listed || l.origin == own.origin):
	case m.Stranger:
		return store{}, fault.Mistake(fmt.Errorf("a fork's commit may not read %s", l),
			"use a public repository on the project's host, or one over HTTP that an admin allowed with `ingot admin repo connect --read URL`")
	default:
		return store{}, fault.Mistake(fmt.Errorf("the server may not read %s", l),
			"use a relative or an https:// URL, or have an admin allow it with `ingot admin repo connect --read URL`")
	}
	name := digest.SHA256.FromString(fmt.Sprintf("%q %q %t %t", a.location, a.user, a.password != "", a.redirects)).
		Encoded()
	return store{dir: filepath.Join(own.dir, othersFolder, name), access: a}, nil
}

// git can reach this remote alone. Over HTTP it has no identity but the
// password, and otherwise that of the server's account.
func (a access) git(gitDir string) git {
	g := git{
		env:    []string{"GIT_DIR=" + gitDir, "GIT_ALLOW_PROTOCOL=" + a.protocol},
		config: []string{"gc.auto=0", "maintenance.auto=false", "fetch.unpackLimit=1", "http.emptyAuth=false"},
	}
	if !a.isHTTP() {
		return g
	}
	g.env = append(g.env, sealed...)
	if !a.redirects {
		// The header below would go along, and a redirect could lead to a host that is refused.
		g.config = append(g.config, "http.followRedirects=false")
	}
	if a.password != "" {
		basic := base64.StdEncoding.EncodeToString([]byte(a.user + ":" + a.password))
		g.env = append(g.env, "GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=http.extraHeader",
			"GIT_CONFIG_VALUE_0=Authorization: Basic "+basic)
		g.secrets = []string{basic, a.password}
	}
	return g
}

// Git has one exit code for all failures, so its words must tell them apart.
var (
	saysMoved      = regexp.MustCompile(`returned error: 30[12378]`)
	saysCredential = regexp.MustCompile(`could not read Username|Authentication failed`)
	saysDenied     = regexp.MustCompile(saysCredential.String() +
		`|returned error: 40[134]|(?i:repository (\S+ )?not found)|does not appear to be a git repository`)
	saysUnreachable = regexp.MustCompile(`unable to access|unable to connect|RPC failed|Could not read from remote repository`)
	saysBadPath     = regexp.MustCompile(`invalid path|File name too long|already exists`)
	saysAbsent      = regexp.MustCompile(`not our ref|unadvertised object|want \w+ not valid|Cannot obtain needed object`)
)

// errCredential stands for git's own words, which are about a terminal that it may not ask on.
var errCredential = errors.New("the credential is missing, wrong or expired")

func says(err error, words *regexp.Regexp) bool {
	return exitCode(err) > 0 && words.MatchString(err.Error())
}

// call runs `git command URL operands`.
func (a access) call(ctx context.Context, gitDir string, command []string, operands ...string) (string, error) {
	run := func(url string) (string, error) {
		return a.git(gitDir).call(ctx, address(url), slices.Concat(command, []string{"--", url}, operands)...)
	}
	out, err := run(a.String())
	if says(err, saysMoved) && a.path != "" && !strings.HasSuffix(a.path, ".git") {
		// GitLab redirects to this spelling.
		if again, failed := run(a.String() + ".git"); !says(failed, saysDenied) {
			out = again
			err = failed
		}
	}
	switch moved, denied := says(err, saysMoved), says(err, saysDenied); {
	case moved && a.own:
		return "", fault.WithFix(err, "the repository has moved: connect its new URL with `ingot admin repo connect`")
	case moved:
		return "", fault.Mistake(err,
			"the repository has moved: name its new URL, which may need `ingot admin repo connect --read URL`")
	case a.own && says(err, saysCredential):
		return "", fault.WithFix(fmt.Errorf("cannot read %s: %w", address(a.String()), errCredential),
			"give a new one with `ingot admin repo connect`")
	case denied && a.own:
		return "", fault.WithFix(err, "check the URL and the token that were given to `ingot admin repo connect`")
	case denied:
		return "", fault.Mistake(err,
			"check the URL; if it is private, an admin allows it with `ingot admin repo connect --read URL`, though never for a fork")
	}
	return out, err
}

// list runs ls-remote, outside any repository.
func (a access) list(ctx context.Context, patterns ...string) (string, error) {
	return a.call(ctx, os.DevNull, []string{"ls-remote", "--symref"}, patterns...)
}

// missing turns ErrGone into the mistake of a commit that names what another repository lacks.
func (a access) missing(err error) error {
	if !errors.Is(err, ErrGone) || a.own {
		return err
	}
	// It must not pass for ErrGone, which is about the project's own commit.
	return fault.Mistake(errors.New(err.Error()),
		"push the commit there; if it is in another repository, name that one, which may need `ingot admin repo connect --read URL`")
}
