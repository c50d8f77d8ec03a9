package server

import (
	"context"
	"time"

	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
)

// holdGroup waits until no job has a concurrency group, and keeps all others from it until release is called.
func (c *coordinator) holdGroup(
	ctx context.Context, group string, waiting func(),
) (release func(), newer string, err error) {
	if err := checkGroup(group); err != nil {
		return nil, "", err
	}
	holder := record.QueuedJob{
		ID: newID(), Project: c.Run.Project, Scope: c.Run.Scope, Group: c.groupName(group), GroupOrder: c.turn(),
	}
	// If this fails, the run is abandoned, and its next coordinator frees the group.
	release = func() {
		_ = c.write(func(tx database.Tx) error { return tx.Groups().Release(c.life, holder) })
	}
	changed, stop := c.db.Subscribe(database.QueueTopic)
	defer stop()
	for isFirstTry := true; ; isFirstTry = false {
		held := false
		err = c.write(func(tx database.Tx) (err error) {
			held, newer, err = tx.Groups().Hold(c.life, c.charge, holder)
			return err
		})
		if err != nil || newer != "" {
			return nil, newer, err
		}
		if held {
			return release, "", nil
		}
		if isFirstTry {
			waiting()
		}
		select {
		case <-ctx.Done():
			return nil, "", ctx.Err()
		case <-changed:
		case <-time.After(time.Second):
		}
	}
}

// releaseEarlierGroups frees the groups that the run's earlier coordinators have held when they ended.
func (c *coordinator) releaseEarlierGroups() error {
	isFirstCharge := c.charge.Fence == 1
	if isFirstCharge {
		return nil
	}
	return c.write(func(tx database.Tx) error { return tx.Groups().ReleaseEarlier(c.life, c.charge) })
}
