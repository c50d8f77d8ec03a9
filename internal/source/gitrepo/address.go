package gitrepo

import (
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/ingot-ci/ingot/internal/fault"
)

// address is a remote's URL or absolute path. It prints without credentials.
type address string

var (
	schemes = []string{"https", "http", "ssh", "git", "file"}
	// "name::address" makes git run a helper, and ext:: runs any command.
	helperPrefix = regexp.MustCompile(`^[A-Za-z0-9+.-]*::`)
	userInURL    = regexp.MustCompile(`://\S*@`)
)

func parseAddress(text, base string) (address, error) {
	const fix = "use an https://, http://, ssh://, git:// or file:// URL, user@host:path, or a local path"
	scheme, _, isURL := strings.Cut(text, "://")
	switch {
	case text == "" || text[0] == '-' || strings.ContainsFunc(text, unicode.IsControl):
		return "", fault.Mistake(errors.New("the git URL is empty, begins with a dash or has a control character"), fix)
	case helperPrefix.MatchString(text) || isURL && !slices.Contains(schemes, scheme):
		return "", fault.Mistake(errors.New("the git URL needs a remote helper, which ingot does not run"), fix)
	case isURL || isSCP(text):
		return address(text), nil
	case !filepath.IsAbs(text):
		text = filepath.Join(base, text)
	}
	text, err := filepath.Abs(text)
	if err != nil {
		return "", fmt.Errorf("cannot locate a git repository: %w", err)
	}
	return address(text), nil
}

// isSCP reports whether a remote that is no URL has the form host:path.
func isSCP(remote string) bool {
	host, _, found := strings.Cut(remote, ":")
	return found && !strings.Contains(host, "/")
}

// split cuts at the last "@", since a password may hold any character. At
// worst it takes the start of a path for credentials.
func (a address) split() (public, user, query string) {
	scheme, rest, isURL := strings.Cut(string(a), "://")
	switch {
	case isURL && scheme != "file":
		scheme += "://"
	case !isURL && isSCP(string(a)):
		scheme = ""
		rest = string(a)
	default:
		return string(a), "", ""
	}
	if at := strings.LastIndexByte(rest, '@'); at >= 0 {
		user = rest[:at]
		rest = rest[at+1:]
	}
	rest, query, _ = strings.Cut(rest, "?")
	return scheme + rest, user, query
}

func (a address) String() string {
	public, _, _ := a.split()
	return public
}

// identity outlasts a change of token, but keeps all that selects a repository.
func (a address) identity() string {
	if parsed, err := url.Parse(string(a)); err == nil && a.isHTTP() {
		parsed.User = nil
		return parsed.String()
	}
	return string(a)
}

func (a address) isHTTP() bool {
	return strings.HasPrefix(string(a), "http://") || strings.HasPrefix(string(a), "https://")
}

// redact takes credentials out of git's output, which may quote them in part
// or decoded, or quote those that the user's insteadOf setting put in.
func (a address) redact(text string) string {
	_, user, query := a.split()
	if !a.isHTTP() {
		// Only over HTTP can the user's name be a token.
		_, user, _ = strings.Cut(user, ":")
	}
	secrets := strings.FieldsFunc(user+":"+query, func(r rune) bool { return strings.ContainsRune(":/@?#&", r) })
	for _, secret := range secrets {
		if decoded, err := url.PathUnescape(secret); err == nil {
			secrets = append(secrets, decoded)
		}
	}
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, secret := range secrets {
		pairs = append(pairs, secret, "***")
	}
	return strings.NewReplacer(pairs...).Replace(userInURL.ReplaceAllString(text, "://"))
}
