package web

import (
	"cmp"
	"io"
	"mime"
	"net/http"
	"path"
	"strconv"
	"strings"
	"unicode"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// shelf is a page of a job's artifacts or reports.
type shelf struct {
	api.FileList
	// Kind is artifacts or reports. Skip counts the files before this page, and Next those before the next, or is 0.
	Kind       string
	Skip, Next int
}

type jobView struct {
	frame
	Run        standing
	Job        api.JobState
	Tests      api.Tests
	Shelves    []shelf
	Provenance api.Provenance
	Log        logView
}

func jobPage(v *visit) error {
	ref := v.job()
	if ref.Job == "" {
		return v.redirect(api.RunPage(ref.Run))
	}
	state, err := api.GetJobs.Call(v.ctx, v.client, api.WatchRequest{JobRef: ref})
	if err != nil {
		return err
	} else if len(state.Jobs) != 1 {
		return refuse(connect.CodeNotFound, "the run has no job of this name")
	}
	view := jobView{Run: v.standing(state), Job: state.Jobs[0]}
	view.frame = v.frame(jobLook(view.Job).Label+" · "+ref.Job+" · "+state.Run.Project, "runs")
	view.Log, err = readLog(v)
	if err != nil {
		return err
	}
	if view.Job.Outcome != nil {
		if err := view.addResults(v); err != nil {
			return err
		}
	}
	if state.Run.Status == api.Running {
		view.Live = briskly
		if view.Job.Outcome != nil && view.Log.Ended {
			view.Live = leisurely
		}
	}
	return v.show("job", view)
}

func (view *jobView) addResults(v *visit) (err error) {
	view.Tests, err = api.GetTests.Call(v.ctx, v.client, v.job())
	if err != nil {
		return err
	}
	for _, kind := range []string{"artifacts", "reports"} {
		s := shelf{Kind: kind, Skip: int(v.number(kind))}
		s.FileList, err = api.ListFiles.Call(v.ctx, v.client, api.FileFilter{
			JobRef:  v.job(),
			Reports: kind == "reports",
			Skip:    s.Skip,
		})
		if err != nil {
			return err
		}
		if next := s.Skip + len(s.Files); next < s.Total {
			s.Next = next
		}
		if s.Total > 0 || s.Expired {
			view.Shelves = append(view.Shelves, s)
		}
	}
	view.Provenance, err = api.GetProvenance.Call(v.ctx, v.client, v.job())
	return err
}

// download hands on what a job has made, in a form that no browser shows or runs.
func download(v *visit) error {
	route := api.DownloadFile
	query := v.job().Query()
	name := v.job().Job
	switch what := v.query.Get("what"); what {
	case "log":
		route = api.DownloadLog
		name = name + ".log"
		query.Set("part", v.query.Get("part"))
	case "statement":
		route = api.DownloadEnvelope
		name = name + ".dsse.json"
	case "artifacts", "reports":
		query.Set("reports", strconv.FormatBool(what == "reports"))
		name += "-" + what + ".tar"
		if v.query.Get("path") != "" {
			name = path.Base(v.query.Get("path"))
			query.Set("path", v.query.Get("path"))
		}
	default:
		return notFound(v)
	}
	content, err := v.client.Open(v.ctx, route, "", query, nil)
	if err != nil {
		return err
	}
	defer content.Close()
	header := v.w.Header()
	header.Set("Content-Type", "application/octet-stream")
	header.Set("Content-Security-Policy", "sandbox; default-src 'none'; frame-ancestors 'none'")
	header.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": fileName(name)}))
	if _, err := io.Copy(v.w, content); err != nil {
		// Otherwise a file that was cut short would pass for a whole one.
		panic(http.ErrAbortHandler)
	}
	return nil
}

func fileName(name string) string {
	return cmp.Or(strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) || strings.ContainsRune(`/\:*?"<>|`, r) {
			return '_'
		}
		return r
	}, name), "download")
}
