package web

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/pipeline"
)

// parameterPrefix starts the name of each form field that holds a parameter of the pipeline.
const parameterPrefix = "param."

// parameterField is the form field for one parameter of the pipeline.
type parameterField struct {
	pipeline.Parameter
	FieldName string
	Value     string
}

// jobChoice is the checkbox for one job.
type jobChoice struct {
	api.Node
	Chosen bool
}

// startView is the form that starts a run.
type startView struct {
	layout
	api.GitRef
	// Commit is nil if no pipeline could be loaded for the ref. Problem then says why.
	Commit  *api.Commit
	Fields  []parameterField
	Jobs    []jobChoice
	NoCache bool
	// Problem is a mistake in the form, and Problems lists the mistakes in the pipeline or its parameters.
	Problem  string
	Problems []api.Problem
}

// gitRef returns the project and the branch or tag that the address names.
func (req *request) gitRef() api.GitRef {
	return api.GitRef{
		ProjectRef: api.ProjectRef{Project: req.query.Get("project")},
		Ref:        strings.TrimSpace(req.query.Get("ref")),
	}
}

// formMistake returns the message of an error that the user may put right by changing the form.
func formMistake(err error) (message string, isMistake bool) {
	failure, isAPIError := errors.AsType[*connect.Error](err)
	if !isAPIError {
		return "", false
	}
	switch failure.Code() {
	case connect.CodeInvalidArgument, connect.CodeNotFound, connect.CodeFailedPrecondition:
		return sentence(failure.Message()), true
	default:
		return "", false
	}
}

func startPage(req *request) error { return showStartForm(req, startView{}) }

// showStartForm completes a view and shows it. If the request has posted the form, the fields keep what was typed.
func showStartForm(req *request, view startView) error {
	posted := req.raw.PostForm
	view.layout = req.layout("Start a run", "runs")
	view.GitRef = req.gitRef()
	view.NoCache = posted.Has("no-cache")

	form, err := api.GetForm.Call(req.ctx, req.client, view.GitRef)
	mistake, isMistake := formMistake(err)
	switch {
	case isMistake:
		view.Problem = mistake
	case err != nil:
		return err
	default:
		view.Commit = &form.Commit
	}
	for _, parameter := range form.Parameters {
		view.Fields = append(view.Fields, newParameterField(parameter, posted))
	}
	for _, node := range form.Jobs {
		view.Jobs = append(view.Jobs, jobChoice{Node: node, Chosen: slices.Contains(posted["job"], node.Name)})
	}

	if view.Problem != "" || view.Problems != nil {
		return req.render(http.StatusBadRequest, "start", view)
	}
	return req.show("start", view)
}

// newParameterField returns a parameter's field, with the posted value or else the default.
func newParameterField(parameter pipeline.Parameter, posted url.Values) parameterField {
	name := parameterPrefix + parameter.Name
	field := parameterField{Parameter: parameter, FieldName: name, Value: posted.Get(name)}
	if !posted.Has(name) && parameter.Default != nil {
		field.Value = *parameter.Default
	}
	if field.Type == "boolean" && len(field.Values) == 0 {
		field.Values = []string{"true", "false"}
	}
	return field
}

// start starts a run from the posted form. After a mistake, it shows the form again.
func start(req *request) error {
	posted := req.raw.PostForm
	accepted, err := api.Start.Call(req.ctx, req.client, api.StartRequest{
		GitRef:     req.gitRef(),
		Nonce:      posted.Get("nonce"),
		Jobs:       posted["job"],
		Parameters: postedParameters(posted),
		NoCache:    posted.Has("no-cache"),
	})
	mistake, isMistake := formMistake(err)
	if err != nil && !isMistake {
		return err
	}
	if accepted.Run == "" {
		return showStartForm(req, startView{Problem: mistake, Problems: accepted.Problems})
	}
	return req.redirect(api.RunPage(accepted.Run))
}

// postedParameters returns the pipeline's parameters in a posted form. An empty field counts as not given, unless
// the user has cleared a default. The field "preset" names the parameters that have defaults.
func postedParameters(posted url.Values) map[string]string {
	parameters := map[string]string{}
	for field := range posted {
		name, isParameter := strings.CutPrefix(field, parameterPrefix)
		value := posted.Get(field)
		if isParameter && (value != "" || slices.Contains(posted["preset"], name)) {
			parameters[name] = value
		}
	}
	return parameters
}
