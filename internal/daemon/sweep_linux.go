package daemon

import (
	"context"
	"os"

	"github.com/ingot-ci/ingot/internal/home"
)

// sweep launches a daemon that only discards the filesystems that may hold a secret, and waits for its end.
func sweep(ctx context.Context, h home.Home) error {
	log, err := os.OpenFile(FilesOf(h).Log(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	p, err := launch(ctx, h, log, false, Settings{SweepOnly: true})
	if err != nil {
		return err
	}
	return p.cmd.Wait()
}
