package web

import (
	"errors"
	"net/http"

	"connectrpc.com/connect"
)

// userError returns an error whose message is shown to the user, as the messages of the API's errors are.
func userError(code connect.Code, message string) error {
	return connect.NewError(code, errors.New(message))
}

func notFound(*request) error {
	return userError(connect.CodeNotFound, "there is no page at this address")
}

type errorView struct {
	layout
	// Status is the HTTP status.
	Status  int
	Heading string
	Message string
	// Back is the address of the previous page.
	Back string
}

// showError sends the page for an error, unless the browser has given up on the request.
func (s *site) showError(req *request, err error) {
	if req.ctx.Err() != nil {
		return
	}
	view := s.describeError(req, err)
	view.layout = req.layout(view.Heading, "")
	if err := req.render(view.Status, "error", view); err != nil {
		http.Error(req.writer, view.Message, view.Status)
	}
}

// describeError returns what the user is told of an error. Only the messages of Connect errors are written for users,
// so any other error goes to the server's log.
func (s *site) describeError(req *request, err error) errorView {
	failure, isForUsers := errors.AsType[*connect.Error](err)
	if !isForUsers {
		s.Log.Error("a page has failed", "route", req.raw.Pattern, "error", err)
		return errorView{
			Status:  http.StatusInternalServerError,
			Heading: "Something went wrong",
			Message: "The page has failed. The server's log says why.",
			Back:    req.previousPage(),
		}
	}
	status, heading := statusAndHeading(failure.Code())
	return errorView{Status: status, Heading: heading, Message: sentence(failure.Message()), Back: req.previousPage()}
}

func statusAndHeading(code connect.Code) (status int, heading string) {
	switch code {
	case connect.CodeNotFound:
		return http.StatusNotFound, "Nothing here"
	case connect.CodePermissionDenied, connect.CodeUnauthenticated:
		return http.StatusForbidden, "That is not allowed"
	case connect.CodeInvalidArgument, connect.CodeOutOfRange:
		return http.StatusBadRequest, "That did not work"
	case connect.CodeFailedPrecondition, connect.CodeAlreadyExists, connect.CodeAborted:
		return http.StatusConflict, "That cannot be done now"
	case connect.CodeResourceExhausted:
		return http.StatusTooManyRequests, "Too much at once"
	default:
		return http.StatusServiceUnavailable, "The server cannot answer"
	}
}
