package sandbox

import (
	"context"
	"fmt"
	"io"
)

// Service is a process that runs beside a job's steps, such as a database.
type Service interface {
	// Start starts the process, which lasts until Stop or the end of the attempt. The context bounds only the call.
	// Start returns a *NotReadyError if the service itself is to blame. Stop is called even if Start fails.
	Start(ctx context.Context, output io.Writer) error
	// Check runs the service's readiness command once, and returns an error that says what a failing command printed.
	// It may be called beside any other method.
	Check(ctx context.Context) error
	// Exited returns a channel that is closed when the process has ended.
	Exited() <-chan struct{}
	// Ending describes the end of a process that has exited, as in "exited with code 1".
	Ending() (how string, crashed bool)
	// Stop kills the process, and waits for its end or for that of the context.
	Stop(ctx context.Context)
}

// NotReadyError is a service's own failure to become ready. It fails the job.
type NotReadyError struct {
	Service string
	// Reason continues a sentence that starts with the service's name.
	Reason string
}

func (e *NotReadyError) Error() string { return fmt.Sprintf("service %s %s", e.Service, e.Reason) }

// ExitedEarly returns the error for a service that has exited before it was ready.
func ExitedEarly(name string, service Service) error {
	how, _ := service.Ending()
	return &NotReadyError{Service: name, Reason: how + " before it was ready"}
}
