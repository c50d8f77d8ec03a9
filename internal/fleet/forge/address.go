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

// location is an Address that was checked. Its parts need no escaping in a URL's path.
type location struct {
	// base has no slash at its end.
	base *url.URL
	// owner holds GitLab's subgroups too.
	owner, name string
}

func (l location) path() string { return l.owner + "/" + l.name }

var pathPart = regexp.MustCompile(`^[\w.+-]+$`)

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
	path, below := strings.CutPrefix(clone.Path, base.Path+"/")
	if !below && a.Base != "" {
		return location{}, fault.Mistake(fmt.Errorf("%s is not below the forge's address %s", clone, base),
			"give the address of the forge's front page")
	}
	parts := strings.Split(strings.TrimSuffix(path, ".git"), "/")
	odd := func(part string) bool {
		return !pathPart.MatchString(part) || part == "." || part == ".." || part == "-"
	}
	if len(parts) < 2 || len(parts) > 2 && a.Kind != GitLab || slices.ContainsFunc(parts, odd) {
		return location{}, fault.Mistake(fmt.Errorf("%s does not name a repository", clone),
			fmt.Sprintf("write it as %s/OWNER/NAME.git; if the forge is served below a path, give its own address too",
				base))
	}
	last := len(parts) - 1
	return location{base, strings.Join(parts[:last], "/"), parts[last]}, nil
}

// parseWebAddress never quotes the address, which may hold a password.
func parseWebAddress(of, text string) (*url.URL, error) {
	address, err := url.Parse(text)
	switch {
	case err != nil || !isLink(text):
		return nil, fault.Mistake(fmt.Errorf("the %s's address is not an HTTP one", of),
			"write it as https://HOST/PATH")
	case address.User != nil || strings.ContainsAny(text, "?#"):
		return nil, fault.Mistake(fmt.Errorf("the %s's address holds credentials, a query or a fragment", of),
			"write it as https://HOST/PATH, and give the token apart")
	}
	return &url.URL{
		Scheme: address.Scheme,
		Host:   strings.ToLower(address.Host),
		Path:   strings.TrimRight(address.Path, "/"),
	}, nil
}

func checkToken(token string) error {
	if strings.ContainsFunc(token, func(r rune) bool { return r <= ' ' || r > '~' }) {
		return fault.Mistake(errors.New("the forge's token holds a space or a character that no token has"),
			"copy it again from the forge")
	}
	return nil
}

func unknownKind(kind Kind) error {
	return fault.Mistake(fmt.Errorf("unknown kind of forge %q", kind),
		fmt.Sprintf("choose %s, %s or %s, which is also for Forgejo", GitHub, GitLab, Gitea))
}
