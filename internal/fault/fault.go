// Package fault gives an error what a user needs beside its cause: the fix,
// and whether the call or the machine is to blame.
package fault

import "errors"

// fault is an error with its fix. mistake is true if the user is to blame, and false if the infrastructure is.
type fault struct {
	error
	fix     string
	mistake bool
}

func (f *fault) Unwrap() error { return f.error }

// Mistake marks an error as one in the pipeline or the command line, and adds its fix, which may be empty.
func Mistake(err error, fix string) error {
	return &fault{error: err, fix: fix, mistake: true}
}

// WithFix adds the fix to a failure of the infrastructure.
func WithFix(err error, fix string) error {
	return &fault{error: err, fix: fix}
}

// IsMistake reports whether Mistake marked the error.
func IsMistake(err error) bool {
	f, ok := errors.AsType[*fault](err)
	return ok && f.mistake
}

// Fix returns what to do about an error, or "".
func Fix(err error) string {
	if f, ok := errors.AsType[*fault](err); ok {
		return f.fix
	}
	return ""
}
