package gitrepo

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
)

// location is a remote in the one spelling that is both judged and handed to
// git, so that the two cannot read it differently.
type location struct {
	// protocol is as GIT_ALLOW_PROTOCOL names it.
	protocol string
	// origin is all before the path: "https://host:8443", "git@host:", or "" on this machine.
	origin string
	// path has no final slash, and no segment that a server might take for a step up.
	path string
}

var (
	authority    = regexp.MustCompile(`^(\w[\w.+-]*@)?(\w[\w.-]*|\[[0-9A-Fa-f:.]+\])(:[0-9]{1,5})?$`)
	defaultPorts = map[string]string{"https": ":443", "http": ":80"}
)

func isRelative(text string) bool {
	return !filepath.IsAbs(text) && !strings.HasPrefix(text, "/") && !isSCP(text)
}

// parseLocation drops a user's name from an HTTP URL. Its errors do not quote the text, which may hold a password.
func parseLocation(text string) (location, error) {
	const fix = "write the URL plainly, as in https://host/group/name.git"
	if _, err := parseAddress(text, ""); err != nil {
		return location{}, err
	}
	var l location
	var host string
	switch scheme, rest, isURL := strings.Cut(text, "://"); {
	case filepath.IsAbs(text):
		return location{protocol: "file", path: strings.TrimSuffix(filepath.ToSlash(filepath.Clean(text)), "/")}, nil
	case scheme == "file" && isURL:
		if name, err := url.PathUnescape(rest); err == nil && filepath.IsAbs(name) {
			return parseLocation(name)
		}
		return l, fault.Mistake(errors.New("the file:// URL has no absolute path"), "write it as file:///path")
	case isURL:
		host, _, _ = strings.Cut(rest, "/")
		l = location{protocol: scheme, origin: scheme + "://", path: rest[len(host):]}
	case isSCP(text):
		host, rest, _ = strings.Cut(text, ":")
		l = location{protocol: "ssh", path: rest}
	default:
		return l, fault.Mistake(errors.New("the git URL is a relative path"), fix)
	}
	parts := authority.FindStringSubmatch(host)
	if parts == nil {
		return l, fault.Mistake(errors.New("the git URL has a password in it, or no valid host"), fix)
	}
	user := parts[1]
	name := strings.ToLower(parts[2])
	port := parts[3]
	if l.isHTTP() {
		user = ""
		port = strings.TrimSuffix(port, defaultPorts[l.protocol])
	}
	if l.origin == "" {
		port = ":"
	}
	l.origin, l.path = l.origin+user+name+port, strings.TrimRight(l.path, "/")
	if !isPlainPath(l.path) {
		return l, fault.Mistake(errors.New("the git URL has a password, a query, `..` or an odd character in its path"),
			fix)
	}
	return l, nil
}

// isPlainPath refuses what some server or proxy resolves to another path.
func isPlainPath(name string) bool {
	if name == "" {
		return true
	}
	for segment := range strings.SplitSeq(strings.TrimPrefix(name, "/"), "/") {
		segment, err := url.PathUnescape(segment)
		if err != nil || !utf8.ValidString(segment) || strings.Trim(segment, ". ") == "" ||
			strings.ContainsAny(segment, `/\;%?#@:[]`) || strings.ContainsFunc(segment, unicode.IsControl) {
			return false
		}
	}
	return true
}

// resolve takes a relative URL as git does for a submodule: "../name" is beside the repository.
func (l location) resolve(text string) (location, error) {
	if text == "" || !isRelative(text) {
		return parseLocation(text)
	}
	joined := path.Join(l.path, text)
	if l.path == "" && !strings.HasSuffix(l.origin, ":") {
		joined = path.Join("/", text)
	}
	return parseLocation(l.origin + joined)
}

func (l location) String() string { return l.origin + l.path }

func (l location) isHTTP() bool { return l.protocol == "https" || l.protocol == "http" }

// is overlooks a final ".git", as git and the forges do.
func (l location) is(other location) bool {
	return l.origin == other.origin && strings.TrimSuffix(l.path, ".git") == strings.TrimSuffix(other.path, ".git")
}

func (l location) covers(other location) bool {
	return l.is(other) || l.origin == other.origin && strings.HasPrefix(other.path, l.path+"/")
}
