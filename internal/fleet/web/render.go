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

	"github.com/dustin/go-humanize"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/web/terminal"
)

//go:embed pages static
var files embed.FS

// The seconds between the refreshes of an open page: fast for a run or a job that is under way, and slow for lists.
const (
	fastRefresh = 1
	slowRefresh = 5
)

// view is the data of a page's template. Each view embeds a layout.
type view interface{ isView() }

// layout holds what all pages have in common.
type layout struct {
	Title string
	// Section is the entry of the main menu that is highlighted.
	Section string
	// ServerURL is the address at which users reach the server.
	ServerURL string
	Viewer    viewer
	// RefreshSeconds is how long the script waits before it loads the page again. At 0, it never does.
	RefreshSeconds int

	// path and query make up the page's own address.
	path  string
	query url.Values
}

func (layout) isView() {}

func (req *request) layout(title, section string) layout {
	return layout{
		Title:     title,
		Section:   section,
		ServerURL: req.serverURL,
		Viewer:    req.viewer,
		path:      req.raw.URL.EscapedPath(),
		query:     req.query,
	}
}

// Param returns a query parameter of the page's address.
func (l layout) Param(name string) string { return l.query.Get(name) }

// WithParam returns the page's address with one query parameter replaced. An empty value removes the parameter.
func (l layout) WithParam(name, value string) string {
	var params []string
	for other := range l.query {
		if other != name {
			params = append(params, other, l.query.Get(other))
		}
	}
	return link(l.path, append(params, name, value)...)
}

// link adds a query to a path. The params alternate between names and values, and empty values are left out.
func link(path string, params ...string) string {
	query := url.Values{}
	for i := 0; i+1 < len(params); i += 2 {
		if params[i+1] != "" {
			query.Set(params[i], params[i+1])
		}
	}
	return strings.TrimSuffix(path+"?"+query.Encode(), "?")
}

// runLink returns the address of a page below a run's page, with params as for link.
func runLink(run, page string, params ...string) string {
	return link(api.RunPage(run)+"/"+page, params...)
}

// templateFuncs holds the functions that templates can call.
var templateFuncs = template.FuncMap{
	// Addresses.
	"assetURL":    assetURL,
	"externalURL": externalURL,
	"link":        link,
	"runLink":     runLink,
	"runPage":     api.RunPage,
	"jobPage":     api.JobPage,

	// Times and numbers.
	"duration":  formatDuration,
	"elapsed":   elapsed,
	"ago":       ago,
	"timestamp": timestamp,
	"byteSize":  byteSize,
	"plural":    plural,
	"comma":     humanize.Comma,
	"percent":   percent,

	// Text.
	"sentence":   sentence,
	"plainText":  terminal.PlainText,
	"shortHash":  shortHash,
	"shellQuote": shellQuote,
	"join":       strings.Join,
	"nonce":      rand.Text,

	// Commits, runs and jobs.
	"commitTitle":     commitTitle,
	"refName":         refName,
	"runCause":        runCause,
	"timeSaved":       timeSaved,
	"weaknessNames":   weaknessNames,
	"styleOf":         styleOf,
	"jobStyle":        jobStyle,
	"logPartStyle":    logPartStyle,
	"deploymentStyle": deploymentStyle,
}

// templates returns the template of each page by the name of its file, and the template of the fragment "lines". They
// are parsed at their first use, as most commands of the binary show no page.
//
// Each file in pages defines the template "main", which the shared template "page" puts into the layout.
var templates = sync.OnceValue(func() map[string]*template.Template {
	shared := template.Must(template.New("").Funcs(templateFuncs).ParseFS(files, "pages/shared/*.html"))
	byName := map[string]*template.Template{}
	pageFiles, _ := fs.Glob(files, "pages/*.html")
	for _, file := range pageFiles {
		page := template.Must(shared.Clone())
		page = template.Must(page.ParseFS(files, file))
		byName[strings.TrimSuffix(path.Base(file), ".html")] = page.Lookup("page")
	}
	byName["lines"] = shared.Lookup("lines")
	return byName
})

// render sends a page with an HTTP status. If the template fails, it sends nothing, so an error page can follow.
func (req *request) render(status int, page string, data view) error {
	var html bytes.Buffer
	if err := templates()[page].Execute(&html, data); err != nil {
		return err
	}
	req.writer.Header().Set("Content-Type", "text/html; charset=utf-8")
	req.writer.WriteHeader(status)
	_, _ = html.WriteTo(req.writer)
	return nil
}

// show sends a page with the status 200.
func (req *request) show(page string, data view) error { return req.render(http.StatusOK, page, data) }
