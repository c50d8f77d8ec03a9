package gitrepo

import (
	"context"
	"net/url"
	"path"
	"path/filepath"
	"strings"
)

// DefaultProject names the project in a folder after its git remote, so that
// clones share their caches, or else after the folder's full path.
func DefaultProject(ctx context.Context, root string) string {
	r := Open(ctx, root)
	if r == nil {
		return root
	}
	if origin := r.Origin(ctx); origin != "" {
		return origin + strings.TrimPrefix(root, r.top)
	}
	return root
}

// plainRemote drops the scheme, the user and any token, so that SSH and HTTPS
// clones agree.
func plainRemote(remote, checkout string) string {
	host, rest, _ := strings.Cut(remote, ":")
	switch parsed, err := url.Parse(remote); {
	case strings.Contains(remote, "://") && err == nil && parsed.Opaque == "":
		remote = parsed.Hostname() + parsed.Path
	case strings.Contains(remote, "://"):
		// Git accepts passwords that are not valid in a URL.
		_, remote, _ = strings.Cut(address(remote).String(), "://")
	case isSCP(remote):
		remote = path.Join(host[strings.LastIndexByte(host, '@')+1:], rest)
	case !filepath.IsAbs(remote):
		remote = filepath.Join(checkout, remote)
	}
	return strings.TrimSuffix(strings.TrimRight(remote, "/"), ".git")
}
