package web

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/pipeline"
)

const parameterPrefix = "param."

type field struct {
	pipeline.Parameter
	Field, Value string
}

type jobChoice struct {
	api.Node
	Chosen bool
}

type startView struct {
	frame
	api.GitRef
	// Commit is nil where the ref gives no form. Problem then says why.
	Commit   *api.Commit
	Fields   []field
	Jobs     []jobChoice
	NoCache  bool
	Problem  string
	Problems []api.Problem
}

func (v *visit) ref() api.GitRef {
	return api.GitRef{
		ProjectRef: api.ProjectRef{Project: v.query.Get("project")},
		Ref:        strings.TrimSpace(v.query.Get("ref")),
	}
}

// mistakeIn returns the message of an error that another value in the form may put right, or else the error.
func mistakeIn(err error) (string, error) {
	if failure, ok := errors.AsType[*connect.Error](err); ok &&
		slices.Contains([]connect.Code{
			connect.CodeInvalidArgument, connect.CodeNotFound, connect.CodeFailedPrecondition,
		}, failure.Code()) {
		return sentence(failure.Message()), nil
	}
	return "", err
}

func startPage(v *visit) error { return showStart(v, startView{}) }

// showStart keeps what has been typed.
func showStart(v *visit, view startView) error {
	view.frame = v.frame("Start a run", "runs")
	view.GitRef = v.ref()
	view.NoCache = v.r.PostForm.Has("no-cache")
	form, err := api.GetForm.Call(v.ctx, v.client, view.GitRef)
	if err == nil {
		view.Commit = &form.Commit
	} else if view.Problem, err = mistakeIn(err); err != nil {
		return err
	}
	for _, parameter := range form.Parameters {
		f := field{Parameter: parameter, Field: parameterPrefix + parameter.Name}
		f.Value = v.r.PostForm.Get(f.Field)
		if !v.r.PostForm.Has(f.Field) && f.Default != nil {
			f.Value = *f.Default
		}
		if f.Type == "boolean" && len(f.Values) == 0 {
			f.Values = []string{"true", "false"}
		}
		view.Fields = append(view.Fields, f)
	}
	for _, node := range form.Jobs {
		view.Jobs = append(view.Jobs, jobChoice{node, slices.Contains(v.r.PostForm["job"], node.Name)})
	}
	if view.Problem != "" || view.Problems != nil {
		return v.render(http.StatusBadRequest, "start", view)
	}
	return v.show("start", view)
}

func start(v *visit) error {
	form := v.r.PostForm
	request := api.StartRequest{
		GitRef:     v.ref(),
		Nonce:      form.Get("nonce"),
		Jobs:       form["job"],
		Parameters: map[string]string{},
	}
	request.NoCache = form.Has("no-cache")
	for key := range form {
		// An empty field counts as not given, unless it takes the place of a default.
		if name, ok := strings.CutPrefix(key, parameterPrefix); ok &&
			(form.Get(key) != "" || slices.Contains(form["preset"], name)) {
			request.Parameters[name] = form.Get(key)
		}
	}
	accepted, err := api.Start.Call(v.ctx, v.client, request)
	problem, err := mistakeIn(err)
	if err == nil && accepted.Run == "" {
		return showStart(v, startView{Problem: problem, Problems: accepted.Problems})
	}
	return v.follow(accepted, err)
}
