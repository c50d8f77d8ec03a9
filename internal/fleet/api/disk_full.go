package api

import (
	"errors"

	"connectrpc.com/connect"
)

// An answer with this header and value says that the server has no room for what it was asked to store.
const (
	causeHeader   = "Ingot-Cause"
	causeDiskFull = "disk-full"
)

// DiskFull returns the refusal of a server that has no room. The same request may succeed later, or on another replica.
func DiskFull(message string) *connect.Error {
	refusal := connect.NewError(connect.CodeUnavailable, errors.New(message))
	refusal.Meta().Set(causeHeader, causeDiskFull)
	return refusal
}

// IsDiskFull reports whether an error is a refusal that DiskFull has made.
func IsDiskFull(err error) bool {
	refusal, ok := errors.AsType[*connect.Error](err)
	return ok && refusal.Meta().Get(causeHeader) == causeDiskFull
}
