package web

import (
	"bytes"
	"io/fs"
	"net/http"
	"path"
	"sync"
	"time"

	"github.com/opencontainers/go-digest"
)

// assetTypes holds the content type of the static files, by their extension.
var assetTypes = map[string]string{
	".css": "text/css; charset=utf-8",
	".js":  "text/javascript; charset=utf-8",
	".svg": "image/svg+xml",
}

// assetVersion returns a short hash of all static files.
var assetVersion = sync.OnceValue(func() string {
	digester := digest.Canonical.Digester()
	names, _ := fs.Glob(files, "static/*")
	for _, name := range names {
		content, _ := files.ReadFile(name)
		_, _ = digester.Hash().Write(content)
	}
	return digester.Digest().Encoded()[:12]
})

// assetURL returns the address of a static file. The address includes assetVersion, so browsers can cache it
// indefinitely.
func assetURL(name string) string { return link("/static/"+name, "v", assetVersion()) }

func serveAsset(req *request) error {
	name := req.raw.PathValue("file")
	content, err := files.ReadFile("static/" + name)
	if err != nil {
		return notFound(req)
	}
	// During an upgrade, a replica may be asked for another replica's version. That response must not be cached.
	if req.query.Get("v") == assetVersion() {
		req.writer.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	req.writer.Header().Set("Content-Type", assetTypes[path.Ext(name)])
	http.ServeContent(req.writer, req.raw, "", time.Time{}, bytes.NewReader(content))
	return nil
}
