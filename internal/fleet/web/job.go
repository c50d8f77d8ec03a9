package web

import (
	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fleet/api"
)

// fileList is one page of a job's artifacts or reports.
type fileList struct {
	api.FileList
	// Kind is "artifacts" or "reports".
	Kind string
	// Skip counts the files before this page.
	Skip int
	// Next counts the files before the next page. It is 0 on the last page.
	Next int
}

type jobView struct {
	layout
	Run        viewedRun
	Job        api.JobState
	Tests      api.Tests
	FileLists  []fileList
	Provenance api.Provenance
	Log        logView
}

func jobPage(req *request) error {
	ref := req.jobRef()
	if ref.Job == "" {
		return req.redirect(api.RunPage(ref.Run))
	}
	state, err := api.GetJobs.Call(req.ctx, req.client, api.WatchRequest{JobRef: ref})
	if err != nil {
		return err
	}
	if len(state.Jobs) != 1 {
		return userError(connect.CodeNotFound, "the run has no job of this name")
	}

	view := jobView{Run: newViewedRun(state, req.viewer), Job: state.Jobs[0]}
	view.layout = req.layout(jobStyle(view.Job).Label+" · "+ref.Job+" · "+state.Run.Project, "runs")
	view.Log, err = loadLog(req)
	if err != nil {
		return err
	}
	hasEnded := view.Job.Outcome != nil
	if hasEnded {
		if err := view.loadResults(req); err != nil {
			return err
		}
	}
	if state.Run.Status == api.Running {
		view.RefreshSeconds = fastRefresh
		if hasEnded && view.Log.Ended {
			view.RefreshSeconds = slowRefresh
		}
	}
	return req.show("job", view)
}

// loadResults adds the tests, the files and the provenance of a job that has ended.
func (v *jobView) loadResults(req *request) error {
	var err error
	v.Tests, err = api.GetTests.Call(req.ctx, req.client, req.jobRef())
	if err != nil {
		return err
	}
	for _, kind := range []string{"artifacts", "reports"} {
		list, err := loadFileList(req, kind)
		if err != nil {
			return err
		}
		if list.Total > 0 || list.Expired {
			v.FileLists = append(v.FileLists, list)
		}
	}
	v.Provenance, err = api.GetProvenance.Call(req.ctx, req.client, req.jobRef())
	return err
}

// loadFileList loads a page of files. The query parameter that is named after the kind gives how many files to skip.
func loadFileList(req *request, kind string) (fileList, error) {
	skip := int(req.numberParam(kind))
	filter := api.FileFilter{JobRef: req.jobRef(), Reports: kind == "reports", Skip: skip}
	page, err := api.ListFiles.Call(req.ctx, req.client, filter)
	if err != nil {
		return fileList{}, err
	}
	list := fileList{FileList: page, Kind: kind, Skip: skip}
	if next := skip + len(page.Files); next < page.Total {
		list.Next = next
	}
	return list, nil
}
