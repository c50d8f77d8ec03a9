package storage

import (
	"errors"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
)

// Shortage says what the server has no space for, and is empty if there is none. Anyone may read it, so it
// names no path.
type Shortage string

// The shortages that the error of a write can show.
const (
	DiskShortage     Shortage = "the server's disk is too full for what it has to store"
	DatabaseShortage Shortage = "the disk of the server's database is full"
	RegistryShortage Shortage = "the registry for the server's blobs is full or away"
)

// ErrRegistry marks the failure to put a blob into the server's registry.
var ErrRegistry = errors.New("the registry has not taken a blob")

// ShortageIn returns the shortage that an error shows. It ignores the error's text, which may come from an agent or
// contain untrusted input.
func ShortageIn(err error) Shortage {
	switch {
	case database.IsFull(err):
		return DatabaseShortage
	case fault.IsOwnDiskFull(err):
		return DiskShortage
	case errors.Is(err, ErrRegistry):
		return RegistryShortage
	}
	return ""
}

// IsOutOfSpace reports whether an error shows a shortage, or is the refusal of Monitor.RequireSpace.
func IsOutOfSpace(err error) bool { return ShortageIn(err) != "" || api.IsDiskFull(err) }
