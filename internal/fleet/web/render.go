package web

import (
	"bytes"
	"crypto/rand"
	"embed"
	"html/template"
	"io/fs"
	"net/http"
	"net/url"
	"path"
	"strings"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

//go:embed pages static
var files embed.FS

// The seconds between updates of what is under way, and of lists.
const (
	briskly   = 1
	leisurely = 5
)

// frame is what surrounds each page.
type frame struct {
	Title, Section string
	// URL is the server's.
	URL    string
	Viewer viewer
	// Live is the seconds until the script asks for the page again, or 0 for never.
	Live  int
	path  string
	query url.Values
}

func (v *visit) frame(title, section string) frame {
	return frame{
		Title:   title,
		Section: section,
		URL:     v.origin,
		Viewer:  v.viewer,
		path:    v.r.URL.EscapedPath(),
		query:   v.query,
	}
}

// Asked returns a part of the page's query.
func (f frame) Asked(name string) string { return f.query.Get(name) }

// With returns the page's address, with one part of its query replaced.
func (f frame) With(name, value string) string {
	var pairs []string
	for other := range f.query {
		if other != name {
			pairs = append(pairs, other, f.query.Get(other))
		}
	}
	return link(f.path, append(pairs, name, value)...)
}

func (frame) isView() {}

// view is the data of a page.
type view interface{ isView() }

// link adds names and values to a path as its query, but for the empty ones.
func link(path string, pairs ...string) string {
	query := url.Values{}
	for i := 0; i+1 < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}

// below is the address of something of a run's.
func below(run, what string, pairs ...string) string {
	return link(api.RunPage(run)+"/"+what, pairs...)
}

// templates are parsed at their first use, as most commands of the binary show no page.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(template.FuncMap{
		"asset":          asset,
		"link":           link,
		"below":          below,
		"runPage":        api.RunPage,
		"jobPage":        api.JobPage,
		"nonce":          rand.Text,
		"duration":       duration,
		"took":           took,
		"ago":            ago,
		"stamp":          stamp,
		"size":           size,
		"count":          count,
		"comma":          humanize.Comma,
		"percent":        percent,
		"sentence":       sentence,
		"plain":          plain,
		"short":          short,
		"join":           strings.Join,
		"external":       external,
		"quote":          quote,
		"weaknesses":     weaknesses,
		"title":          title,
		"ref":            refOf,
		"cause":          cause,
		"saved":          saved,
		"look":           lookOf,
		"jobLook":        jobLook,
		"partLook":       partLook,
		"deploymentLook": deploymentLook,
	}).ParseFS(files, "pages/shared/*.html"))
	pages := map[string]*template.Template{}
	names, _ := fs.Glob(files, "pages/*.html")
	for _, name := range names {
		pages[strings.TrimSuffix(path.Base(name), ".html")] = template.Must(template.Must(shared.Clone()).
			ParseFS(files, name)).Lookup("page")
	}
	pages["lines"] = shared.Lookup("lines")
	return pages
})

// render writes nothing if it fails.
func (v *visit) render(status int, page string, data view) error {
	var html bytes.Buffer
	if err := templates()[page].Execute(&html, data); err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "text/html; charset=utf-8")
	v.w.WriteHeader(status)
	_, _ = html.WriteTo(v.w)
	return nil
}

func (v *visit) show(page string, data view) error { return v.render(http.StatusOK, page, data) }

var assetTypes = map[string]string{
	".css": "text/css; charset=utf-8",
	".js":  "text/javascript; charset=utf-8",
	".svg": "image/svg+xml",
}

var assetVersion = sync.OnceValue(func() string {
	all := digest.Canonical.Digester()
	names, _ := fs.Glob(files, "static/*")
	for _, name := range names {
		content, _ := files.ReadFile(name)
		_, _ = all.Hash().Write(content)
	}
	return all.Digest().Encoded()[:12]
})

func asset(name string) string { return link("/static/"+name, "v", assetVersion()) }

func serveAsset(v *visit) error {
	name := v.r.PathValue("file")
	content, err := files.ReadFile("static/" + name)
	if err != nil {
		return notFound(v)
	}
	// During an upgrade, a replica may be asked for another one's version.
	if v.query.Get("v") == assetVersion() {
		v.w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	v.w.Header().Set("Content-Type", assetTypes[path.Ext(name)])
	http.ServeContent(v.w, v.r, "", time.Time{}, bytes.NewReader(content))
	return nil
}
