//go:build !linux

package doctor

import (
	"context"

	"github.com/ingot-ci/ingot/internal/home"
)

// On systems other than Linux, the daemon runs in Docker, with a disk and rights of its own. So these checks have
// nothing to examine.

func checkFilesystem(string) []Finding { return nil }

func checkRights(context.Context, home.Home) []Finding { return nil }
