//go:build !linux

package cli

import (
	"context"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/home"
)

func (a *app) serve(context.Context, *cli.Command, home.Home) error { return daemon.ErrNeedsLinux }
