//go:build !linux

package doctor

import (
	"context"

	"github.com/ingot-ci/ingot/internal/home"
)

// Here the daemon runs in Docker, on a disk and with rights of its own.

func filesystem(string) []Finding { return nil }

func rights(context.Context, home.Home) []Finding { return nil }
