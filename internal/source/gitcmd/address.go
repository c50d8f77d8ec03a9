package gitcmd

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

// Address is a remote's URL or absolute path. It prints without credentials; a conversion to string keeps them.
type Address string

var (
	allowedSchemes = []string{"https", "http", "ssh", "git", "file"}
	// helperPrefix matches the start of "name::address", which makes git run a helper. The helper ext runs any command.
	helperPrefix = regexp.MustCompile(`^[A-Za-z0-9+.-]*::`)
	userInURL    = regexp.MustCompile(`://\S*@`)
)

// ParseAddress refuses text that git could take for an option or a helper. A relative path starts at base.
func ParseAddress(text, base string) (Address, error) {
	const fix = "use an https://, http://, ssh://, git:// or file:// URL, user@host:path, or a local path"
	scheme, _, isURL := strings.Cut(text, "://")
	switch {
	case text == "" || text[0] == '-' || strings.ContainsFunc(text, unicode.IsControl):
		return "", fault.Mistake(errors.New("the git URL is empty, begins with a dash or has a control character"), fix)
	case helperPrefix.MatchString(text), isURL && !slices.Contains(allowedSchemes, scheme):
		return "", fault.Mistake(errors.New("the git URL needs a remote helper, which ingot does not run"), fix)
	case isURL || IsSCP(text):
		return Address(text), nil
	}

	if !filepath.IsAbs(text) {
		text = filepath.Join(base, text)
	}
	path, err := filepath.Abs(text)
	if err != nil {
		return "", fmt.Errorf("cannot locate a git repository: %w", err)
	}
	return Address(path), nil
}

// IsSCP reports whether a remote that is not a URL has the form host:path, as scp writes it.
func IsSCP(remote string) bool {
	host, _, found := strings.Cut(remote, ":")
	return found && !strings.Contains(host, "/")
}

// split separates the part of an address that may be shown from the two parts that may hold credentials. It cuts at the
// last "@", since a password may hold any character. At worst it takes the start of a path for credentials.
func (a Address) split() (public, userInfo, query string) {
	scheme, rest, isURL := strings.Cut(string(a), "://")
	switch {
	case isURL && scheme != "file":
		scheme += "://"
	case !isURL && IsSCP(string(a)):
		scheme = ""
		rest = string(a)
	default:
		return string(a), "", ""
	}

	at := strings.LastIndexByte(rest, '@')
	if at >= 0 {
		userInfo = rest[:at]
		rest = rest[at+1:]
	}
	rest, query, _ = strings.Cut(rest, "?")
	return scheme + rest, userInfo, query
}

// String returns the address without its user, password and query.
func (a Address) String() string {
	public, _, _ := a.split()
	return public
}

// Identity returns a name for the repository that stays the same when a token in the URL changes. It keeps all
// that selects a repository, so it may hold a secret and must not be shown.
func (a Address) Identity() string {
	parsed, err := url.Parse(string(a))
	if err != nil || !a.isHTTP() {
		return string(a)
	}
	parsed.User = nil
	return parsed.String()
}

func (a Address) isHTTP() bool {
	return strings.HasPrefix(string(a), "http://") || strings.HasPrefix(string(a), "https://")
}

// redact removes credentials from git's output. Git may quote the address's own in part or decoded, and may quote
// others that the user's insteadOf setting has put in.
func (a Address) redact(output string) string {
	_, userInfo, query := a.split()
	if !a.isHTTP() {
		// Only over HTTP can the user's name be a token.
		_, userInfo, _ = strings.Cut(userInfo, ":")
	}
	isDelimiter := func(r rune) bool { return strings.ContainsRune(":/@?#&", r) }
	secrets := strings.FieldsFunc(userInfo+":"+query, isDelimiter)
	for _, secret := range secrets {
		if decoded, err := url.PathUnescape(secret); err == nil {
			secrets = append(secrets, decoded)
		}
	}

	// The longest come first, since one secret may begin with another.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var replacements []string
	for _, secret := range secrets {
		replacements = append(replacements, secret, "***")
	}
	return strings.NewReplacer(replacements...).Replace(userInURL.ReplaceAllString(output, "://"))
}
