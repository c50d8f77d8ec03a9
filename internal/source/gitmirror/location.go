package gitmirror

import (
	"errors"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/source/gitcmd"
)

// location is a repository's URL in a canonical spelling. The access check and git both get that spelling, so that
// they cannot read the URL differently.
type location struct {
	// protocol is named as in GIT_ALLOW_PROTOCOL.
	protocol string
	// origin is all that comes before the path: "https://host:8443", "git@host:", or "" for a local repository.
	origin string
	// path has no final slash, and no segment that a server might take for "..".
	path string
}

const plainURLFix = "write the URL plainly, as in https://host/group/name.git"

var (
	// authorityPattern captures "user@", the host and ":port". It allows no password.
	authorityPattern = regexp.MustCompile(`^(\w[\w.+-]*@)?(\w[\w.-]*|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?$`)
	defaultPorts     = map[string]string{"https": ":443", "http": ":80"}
)

// parseLocation reads a URL, a host:path or an absolute path. It drops the user's name from an HTTP URL. Its errors
// do not quote the text, which may hold a password.
func parseLocation(text string) (location, error) {
	if _, err := gitcmd.ParseAddress(text, ""); err != nil {
		return location{}, err
	}

	scheme, rest, isURL := strings.Cut(text, "://")
	switch {
	case filepath.IsAbs(text):
		clean := filepath.ToSlash(filepath.Clean(text))
		return location{protocol: "file", path: strings.TrimSuffix(clean, "/")}, nil
	case isURL && scheme == "file":
		name, err := url.PathUnescape(rest)
		if err != nil || !filepath.IsAbs(name) {
			err := errors.New("the file:// URL has no absolute path")
			return location{}, fault.Mistake(err, "write it as file:///path")
		}
		return parseLocation(name)
	case isURL:
		return parseURL(scheme, rest)
	case gitcmd.IsSCP(text):
		return parseSCP(text)
	default:
		return location{}, fault.Mistake(errors.New("the git URL is a relative path"), plainURLFix)
	}
}

// parseURL reads the two halves of scheme://rest.
func parseURL(scheme, rest string) (location, error) {
	authority, _, _ := strings.Cut(rest, "/")
	user, host, port, err := parseAuthority(authority)
	if err != nil {
		return location{}, err
	}
	if defaultPort, isHTTP := defaultPorts[scheme]; isHTTP {
		user = ""
		port = strings.TrimSuffix(port, defaultPort)
	}
	return newLocation(scheme, scheme+"://"+user+host+port, rest[len(authority):])
}

// parseSCP reads user@host:path.
func parseSCP(text string) (location, error) {
	authority, repository, _ := strings.Cut(text, ":")
	user, host, _, err := parseAuthority(authority)
	if err != nil {
		return location{}, err
	}
	return newLocation("ssh", user+host+":", repository)
}

// parseAuthority returns the user with its "@", the host in lower case, and the port with its ":".
func parseAuthority(authority string) (user, host, port string, err error) {
	match := authorityPattern.FindStringSubmatch(authority)
	if match == nil {
		return "", "", "", fault.Mistake(errors.New("the git URL has a password in it, or no valid host"), plainURLFix)
	}
	return match[1], strings.ToLower(match[2]), match[3], nil
}

func newLocation(protocol, origin, repository string) (location, error) {
	repository = strings.TrimRight(repository, "/")
	if !isPlainPath(repository) {
		err := errors.New("the git URL has a password, a query, `..` or an odd character in its path")
		return location{}, fault.Mistake(err, plainURLFix)
	}
	return location{protocol: protocol, origin: origin, path: repository}, nil
}

// isPlainPath reports false for a path that some server or proxy would resolve to another path.
func isPlainPath(name string) bool {
	if name == "" {
		return true
	}
	for escaped := range strings.SplitSeq(strings.TrimPrefix(name, "/"), "/") {
		segment, err := url.PathUnescape(escaped)
		if err != nil || !utf8.ValidString(segment) {
			return false
		}
		isOnlyDots := strings.Trim(segment, ". ") == ""
		hasDelimiter := strings.ContainsAny(segment, `/\;%?#@:[]`)
		if isOnlyDots || hasDelimiter || strings.ContainsFunc(segment, unicode.IsControl) {
			return false
		}
	}
	return true
}

// resolve parses a URL that may be relative to l. As in a submodule's URL, "../name" lies beside the repository.
func (l location) resolve(text string) (location, error) {
	if text == "" || !isRelative(text) {
		return parseLocation(text)
	}
	base := l.path
	if base == "" && !strings.HasSuffix(l.origin, ":") {
		// A slash must keep the path apart from the host's name.
		base = "/"
	}
	return parseLocation(l.origin + path.Join(base, text))
}

func isRelative(text string) bool {
	return !filepath.IsAbs(text) && !strings.HasPrefix(text, "/") && !gitcmd.IsSCP(text)
}

func (l location) String() string { return l.origin + l.path }

func (l location) isHTTP() bool { return l.protocol == "https" || l.protocol == "http" }

// sameRepository compares two locations. It overlooks a final ".git", as git and the forges do.
func (l location) sameRepository(other location) bool {
	return l.origin == other.origin && strings.TrimSuffix(l.path, ".git") == strings.TrimSuffix(other.path, ".git")
}

// covers reports whether other is l or lies below it.
func (l location) covers(other location) bool {
	isBelow := l.origin == other.origin && strings.HasPrefix(other.path, l.path+"/")
	return isBelow || l.sameRepository(other)
}
