package forge

import (
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
)

// location is an Address that has been checked. Its owner and name need no escaping in the path of a URL.
type location struct {
	// base is the forge's own address, without a slash at its end.
	base *url.URL
	// owner is the user or the organization. On GitLab, it includes any subgroups.
	owner string
	name  string
}

func (l location) path() string { return l.owner + "/" + l.name }

var segmentPattern = regexp.MustCompile(`^[\w.+-]+$`)

// isInvalidSegment reports whether a segment of a path cannot be the name of an owner or a repository. On GitLab, the
// segment "-" starts the pages within a project.
func isInvalidSegment(segment string) bool {
	return !segmentPattern.MatchString(segment) || segment == "." || segment == ".." || segment == "-"
}

// locate checks an address, and splits it into the forge's address, the owner and the repository's name.
func (a Address) locate() (location, error) {
	clone, err := parseWebAddress("repository", a.URL)
	if err != nil {
		return location{}, err
	}
	base := &url.URL{Scheme: clone.Scheme, Host: clone.Host}
	if a.Base != "" {
		base, err = parseWebAddress("forge", a.Base)
		if err != nil {
			return location{}, err
		}
	}
	path, isBelowBase := strings.CutPrefix(clone.Path, base.Path+"/")
	if !isBelowBase && a.Base != "" {
		err := fmt.Errorf("%s is not below the forge's address %s", clone, base)
		return location{}, fault.Mistake(err, "give the address of the forge's front page")
	}

	segments := strings.Split(strings.TrimSuffix(path, ".git"), "/")
	// Only GitLab has subgroups.
	hasValidDepth := len(segments) == 2 || (len(segments) > 2 && a.Kind == GitLab)
	if !hasValidDepth || slices.ContainsFunc(segments, isInvalidSegment) {
		const fix = "write it as %s/OWNER/NAME.git; if the forge is served below a path, give its own address too"
		return location{}, fault.Mistake(fmt.Errorf("%s does not name a repository", clone), fmt.Sprintf(fix, base))
	}
	last := len(segments) - 1
	return location{base: base, owner: strings.Join(segments[:last], "/"), name: segments[last]}, nil
}

// parseWebAddress parses and normalises the HTTP address of something that errors call label. The errors never quote
// the address, as it may hold a password.
func parseWebAddress(label, text string) (*url.URL, error) {
	address, err := url.Parse(text)
	if err != nil || !isHTTPURL(text) {
		err := fmt.Errorf("the %s's address is not an HTTP one", label)
		return nil, fault.Mistake(err, "write it as https://HOST/PATH")
	}
	if address.User != nil || strings.ContainsAny(text, "?#") {
		err := fmt.Errorf("the %s's address holds credentials, a query or a fragment", label)
		return nil, fault.Mistake(err, "write it as https://HOST/PATH, and give the token apart")
	}
	return &url.URL{
		Scheme: address.Scheme,
		Host:   strings.ToLower(address.Host),
		Path:   strings.TrimRight(address.Path, "/"),
	}, nil
}

func checkToken(token string) error {
	if strings.ContainsFunc(token, func(char rune) bool { return char <= ' ' || char > '~' }) {
		return fault.Mistake(errors.New("the forge's token holds a space or a character that no token has"),
			"copy it again from the forge")
	}
	return nil
}

func unknownKind(kind Kind) error {
	return fault.Mistake(fmt.Errorf("unknown kind of forge %q", kind),
		fmt.Sprintf("choose %s, %s or %s, which is also for Forgejo", GitHub, GitLab, Gitea))
}
