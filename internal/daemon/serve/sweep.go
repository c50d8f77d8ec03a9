package serve

import (
	"context"
	"errors"
	"log/slog"
	"time"
)

// discard deletes the filesystems that no later run can use, in which a step may have left a secret.
func (j *janitor) discard(ctx context.Context) error {
	return errors.Join(j.disk.Discard(ctx), j.buildkit.collect(ctx))
}

// discardBeforeStop makes up for a round that was asked for, and that the daemon's end would prevent.
func (j *janitor) discardBeforeStop() {
	// `ingot daemon stop` kills a daemon that takes much longer.
	const limit = 2 * time.Second
	if !j.owed.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	if err := j.discard(ctx); err != nil {
		slog.Warn("cannot discard the files of steps", "error", err)
	}
}

// sweep is all that a daemon does that was launched to clean up after one that died.
func (s *server) sweep(ctx context.Context) error {
	s.files.SpendReserve()
	err := s.janitor.discard(ctx)
	s.buildkit.close()
	slog.Info("discarded what a dead daemon had left", "error", err)
	return err
}
