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

	"github.com/ingot-ci/ingot/internal/translate"
)

// A stock daemon has no locks for Ingot, but it hands each mount of a private
// cache a volume that no one else has, and lets a locked one wait. So a
// container that holds a small volume of that kind holds a lane, whose name is in the volume.

// lane is held until release is called, or the context ends.
type lane struct {
	name    string
	release func()
}

// holdLane also keeps the cache's own volume mounted. BuildKit measures a volume that
// is idle, as between two steps, and gives whoever asks for it meanwhile an empty one.
func (e *execution) holdLane(ctx context.Context, id string, sharing pb.CacheSharingOpt) (lane, error) {
	fresh := rand.Text()
	name, leaveLane, err := e.holdVolume(ctx, &pb.CacheOpt{ID: "ingot-lane-" + id, Sharing: sharing}, `[ -s name ] || echo `+fresh+` >name; read -r name <name`)
	// The job's own first step will say what its image lacks.
	if _, exited := errors.AsType[*gatewaypb.ExitError](err); exited {
		return lane{name: fresh, release: func() {}}, nil
	} else if err != nil {
		return lane{}, err
	}
	_, leaveCache, err := e.holdVolume(ctx, &pb.CacheOpt{ID: id + name}, "name=")
	if err != nil {
		leaveLane()
		return lane{}, err
	}
	return lane{name: name, release: func() {
		var leaving sync.WaitGroup
		leaving.Go(leaveCache)
		leaveLane()
		leaving.Wait()
	}}, nil
}

// holdVolume runs a script that sets $name, and keeps its container until leave is called.
func (e *execution) holdVolume(ctx context.Context, volume *pb.CacheOpt, script string) (name string, leave func(), err error) {
	names, namesEnd := io.Pipe()
	hold, letGo := io.Pipe()
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = namesEnd.CloseWithError(e.inSession(ctx, func(ctx context.Context, client gateway.Client) (err error) {
			task := errand{
				script: script + `; echo "$name"; read -r name || true`, stdin: hold, stdout: namesEnd,
				volume: gateway.Mount{Dest: "/dev/volume", MountType: pb.MountType_CACHE, CacheOpt: volume},
			}
			if volume.Sharing == pb.CacheSharingOpt_SHARED {
				if task.volume.Ref, err = solveChain(ctx, client, translate.Volume(e.Spec)); err != nil {
					return err
				}
			}
			wait, stop, err := startErrand(ctx, client, e.Spec, task)
			if err != nil {
				return err
			}
			defer stop()
			return wait()
		}))
	}()
	leave = func() {
		_ = letGo.Close()
		<-ended
	}
	if name, err = bufio.NewReader(names).ReadString('\n'); err != nil {
		leave()
	}
	return strings.TrimSpace(name), leave, err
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
