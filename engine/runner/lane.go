package runner

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"strings"
	"sync"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	gatewaypb "github.com/moby/buildkit/frontend/gateway/pb"
	"github.com/moby/buildkit/solver/pb"
)

// A stock daemon has no locks for Ingot, but it hands each mount of a private
// cache a volume that no one else has, and lets a locked one wait. So a
// container that holds a small volume of that kind holds a lane, whose name is in the volume.

// lane is held until release is called, or the context ends.
type lane struct {
	name    string
	release func()
}

func (e *execution) holdLane(ctx context.Context, id string, sharing pb.CacheSharingOpt) (lane, error) {
	names, namesEnd := io.Pipe()
	hold, letGo := io.Pipe()
	ended, fresh := make(chan struct{}), rand.Text()
	go func() {
		defer close(ended)
		_ = namesEnd.CloseWithError(e.inSession(ctx, func(ctx context.Context, client gateway.Client) error {
			wait, stop, err := startErrand(ctx, client, e.Spec, errand{
				script: `[ -s name ] || echo ` + fresh + ` >name; read -r name <name; echo "$name"; read -r name || true`, stdin: hold, stdout: namesEnd,
				volume: gateway.Mount{Dest: "/dev/volume", MountType: pb.MountType_CACHE, CacheOpt: &pb.CacheOpt{ID: "ingot-lane-" + id, Sharing: sharing}},
			})
			if err != nil {
				return err
			}
			defer stop()
			return wait()
		}))
	}()
	name, err := bufio.NewReader(names).ReadString('\n')
	held := lane{name: strings.TrimSpace(name), release: func() {
		_ = letGo.Close()
		<-ended
	}}
	// The job's own first step will say what its image lacks.
	if _, exited := errors.AsType[*gatewaypb.ExitError](err); exited {
		held.name, err = fresh, nil
	} else if err != nil {
		held.release()
	}
	return held, err
}

// Lanes holds a run's lanes on stock daemons. All its jobs share one for each
// cache, and a run that overlaps with it gets another.
type Lanes struct {
	ctx  context.Context
	held sync.Map
}

// NewLanes returns Lanes that end with the context at the latest.
func NewLanes(ctx context.Context) *Lanes { return &Lanes{ctx: ctx} }

func (l *Lanes) get(e *execution, id string) (lane, error) {
	hold, _ := l.held.LoadOrStore(e.Host+" "+id, sync.OnceValues(func() (lane, error) { return e.holdLane(l.ctx, id, pb.CacheSharingOpt_PRIVATE) }))
	return hold.(func() (lane, error))()
}

// Release waits, so that the next run finds the same lanes free.
func (l *Lanes) Release() {
	var releasing sync.WaitGroup
	for _, hold := range l.held.Range {
		if held, err := hold.(func() (lane, error))(); err == nil {
			releasing.Go(held.release)
		}
	}
	releasing.Wait()
}
