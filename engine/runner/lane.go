package runner

import (
	"bufio"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	gatewaypb "github.com/moby/buildkit/frontend/gateway/pb"
	"github.com/moby/buildkit/solver/pb"

	"github.com/ingot-ci/ingot/translate"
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
	name, leaveLane, err := e.holdVolume(ctx, &pb.CacheOpt{
		ID:      "ingot-lane-" + id,
		Sharing: sharing,
	}, `[ -s name ] || echo `+fresh+` >name; read -r name <name`)
	// The job's own first step will say what its image lacks.
	if _, exited := errors.AsType[*gatewaypb.ExitError](err); exited {
		return lane{name: fresh, release: func() {}}, nil
	} else if err != nil {
		return lane{}, err
	}
	mend := fmt.Sprintf("name=%s run=%s\n%s", fresh, shellQuote(e.coldRun()), mendScript)
	_, leaveCache, err := e.holdVolume(ctx, &pb.CacheOpt{ID: id + name}, mend)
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
func (e *execution) holdVolume(
	ctx context.Context,
	volume *pb.CacheOpt,
	script string,
) (name string, leave func(), err error) {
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
				task.volume.Ref, err = solveChain(ctx, client, translate.Volume(e.Spec))
				if err != nil {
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
	name, err = bufio.NewReader(names).ReadString('\n')
	if err != nil {
		leave()
	}
	return strings.TrimSpace(name), leave, err
}

// Lanes holds a run's lanes on stock daemons. Its jobs take turns with them, and a run that overlaps with it gets others.
type Lanes struct {
	// run may end while jobs are still cleaning up, so the lanes last until life ends.
	run, life context.Context
	end       context.CancelFunc

	mu       sync.Mutex
	byVolume map[string]*lanePool
	// emptied counts, for each volume, how often a step's end has emptied it.
	emptied            map[string]int
	seeded, halfSeeded sync.Map
}

// lanePool is the lanes of one cache on one host.
type lanePool struct {
	mu    sync.Mutex
	lanes []*pooledLane
}

type pooledLane struct {
	lane
	// group is that of the jobs that have borrowed it, if any have.
	group     string
	borrowers int
}

// NewLanes returns Lanes for a run, which must call Release.
func NewLanes(ctx context.Context) *Lanes {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	return &Lanes{run: ctx, life: life, end: end, byVolume: map[string]*lanePool{}, emptied: map[string]int{}}
}

func (l *Lanes) poolOf(volume string) *lanePool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byVolume[volume] == nil {
		l.byVolume[volume] = &lanePool{}
	}
	return l.byVolume[volume]
}

func (l *Lanes) noteEmptied(volume string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.emptied[volume]++
}

// timesEmptied adds up the counts of a job's volumes.
func (l *Lanes) timesEmptied(volumes map[string]string) (times int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, volume := range volumes {
		times += l.emptied[volume]
	}
	return times
}

// borrow returns a lane that is idle or has jobs of the same group. Its release hands it back to the run.
func (l *Lanes) borrow(ctx context.Context, e *execution, id, group string) (lane, error) {
	pool := l.poolOf(e.Host + " " + id)
	pool.mu.Lock()
	defer pool.mu.Unlock()
	i := slices.IndexFunc(pool.lanes, func(held *pooledLane) bool { return held.borrowers == 0 || held.group == group })
	if i < 0 {
		held, err := l.hold(ctx, e, id)
		if err != nil {
			return lane{}, err
		}
		i = len(pool.lanes)
		pool.lanes = append(pool.lanes, &pooledLane{lane: held})
	}
	borrowed := pool.lanes[i]
	borrowed.group = group
	borrowed.borrowers++
	return lane{name: borrowed.name, release: func() {
		pool.mu.Lock()
		defer pool.mu.Unlock()
		borrowed.borrowers--
	}}, nil
}

// hold gives up with the job's context, but a lane that it has got outlasts that job.
func (l *Lanes) hold(ctx context.Context, e *execution, id string) (lane, error) {
	holding, giveUp := context.WithCancel(l.life)
	stop := context.AfterFunc(ctx, giveUp)
	held, err := e.holdLane(holding, id, pb.CacheSharingOpt_PRIVATE)
	if !stop() {
		return lane{}, ctx.Err()
	}
	return held, err
}

// Release waits unless the run was cancelled, so that the next run finds the same lanes free.
func (l *Lanes) Release() {
	defer l.end()
	defer context.AfterFunc(l.run, l.end)()
	l.mu.Lock()
	defer l.mu.Unlock()
	var releasing sync.WaitGroup
	for _, pool := range l.byVolume {
		for _, held := range pool.lanes {
			releasing.Go(held.release)
		}
	}
	releasing.Wait()
}
