// Package panics turns a panic into an error. A panic that its own goroutine does not recover ends the whole
// process, and on a server that would end all other runs too.
package panics

import (
	"errors"
	"fmt"
	"runtime/debug"
)

// Error is a panic that was caught. Its text has the stack.
type Error struct {
	value string
	stack []byte
}

func (e *Error) Error() string {
	return fmt.Sprintf("panic: %s\n\n%s", e.value, e.stack)
}

// Is reports whether err is a caught panic, or wraps one.
func Is(err error) bool {
	_, found := errors.AsType[*Error](err)
	return found
}

// Catch calls work, and returns its error or its panic.
func Catch(work func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = &Error{value: fmt.Sprint(value), stack: debug.Stack()}
		}
	}()
	return work()
}

// Guard returns work in a form that is safe to hand to the Go method of an errgroup.
func Guard(work func() error) func() error {
	return func() error { return Catch(work) }
}
