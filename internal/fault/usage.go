package fault

import "errors"

// usageError is a mistake in the flags or arguments of a command.
type usageError struct{ error }

func (e usageError) Unwrap() error { return e.error }

// Usage marks a mistake in the flags or arguments of a command, for a package that does not know which command has
// called it. The command adds the fix, which is to read its help.
func Usage(err error) error {
	return Mistake(usageError{err}, "")
}

// IsUsage reports whether Usage marked the error.
func IsUsage(err error) bool {
	_, ok := errors.AsType[usageError](err)
	return ok
}
