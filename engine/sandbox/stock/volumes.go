package stock

import (
	"context"
	"slices"
	"sync"

	"github.com/moby/buildkit/solver/pb"

	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/cachemount"
	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/solve"
)

// Volumes holds the volumes that one run has taken on stock daemons, until the run ends. The run's jobs borrow them,
// and a run that overlaps with it gets others. It is safe for concurrent use.
type Volumes struct {
	// run ends as soon as the run is cancelled, while jobs may still be cleaning up. So the volumes are held until life
	// ends, which is later.
	run, life context.Context
	endLife   context.CancelFunc

	mu sync.Mutex
	// pools has an entry for each host and cache mount.
	pools map[string]*volumePool
	// emptied counts, by the id of each volume, how often it has been emptied after a step.
	emptied map[string]int
}

// volumePool is the volumes that a run holds for one cache mount on one host.
type volumePool struct {
	mu      sync.Mutex
	volumes []*pooledVolume
}

type pooledVolume struct {
	heldVolume
	// borrowers counts the jobs that are using the volume, all of which are in group.
	borrowers int
	group     string
}

// NewVolumes returns the Volumes of a run that is cancelled by the context. The caller must call Release.
func NewVolumes(ctx context.Context) *Volumes {
	life, endLife := context.WithCancel(context.WithoutCancel(ctx))
	return &Volumes{
		run:     ctx,
		life:    life,
		endLife: endLife,
		pools:   map[string]*volumePool{},
		emptied: map[string]int{},
	}
}

// Release gives all volumes up. Unless the run is cancelled it waits for that, so that the next run finds them free.
func (v *Volumes) Release() {
	defer v.endLife()
	ignoreCancel := context.AfterFunc(v.run, v.endLife)
	defer ignoreCancel()

	v.mu.Lock()
	defer v.mu.Unlock()
	var releasing sync.WaitGroup
	for _, pool := range v.pools {
		for _, volume := range pool.volumes {
			releasing.Go(volume.release)
		}
	}
	releasing.Wait()
}

// borrow returns a volume that is idle or in use by the request's group, and takes a further one if there is none. The
// volume's release hands it back to the run.
func (v *Volumes) borrow(ctx context.Context, client solve.Client, request cachemount.Request) (heldVolume, error) {
	pool := v.poolOf(client.Job.Host, request.ID)
	pool.mu.Lock()
	defer pool.mu.Unlock()

	i := slices.IndexFunc(pool.volumes, func(volume *pooledVolume) bool {
		return volume.borrowers == 0 || volume.group == request.Group
	})
	if i < 0 {
		held, err := v.take(ctx, client, request.ID)
		if err != nil {
			return heldVolume{}, err
		}
		i = len(pool.volumes)
		pool.volumes = append(pool.volumes, &pooledVolume{heldVolume: held})
	}

	borrowed := pool.volumes[i]
	borrowed.group = request.Group
	borrowed.borrowers++
	handBack := func() {
		pool.mu.Lock()
		defer pool.mu.Unlock()
		borrowed.borrowers--
	}
	return heldVolume{id: borrowed.id, release: handBack}, nil
}

func (v *Volumes) poolOf(host, base string) *volumePool {
	v.mu.Lock()
	defer v.mu.Unlock()
	key := host + " " + base
	if v.pools[key] == nil {
		v.pools[key] = &volumePool{}
	}
	return v.pools[key]
}

// take holds a further volume for the run. It gives up when the job's context ends, but a volume that it has got
// outlasts that job.
func (v *Volumes) take(ctx context.Context, client solve.Client, base string) (heldVolume, error) {
	holding, giveUp := context.WithCancel(v.life)
	ignoreJob := context.AfterFunc(ctx, giveUp)
	held, err := holdVolume(holding, client, base, pb.CacheSharingOpt_PRIVATE)
	hasGivenUp := !ignoreJob()
	if hasGivenUp {
		return heldVolume{}, ctx.Err()
	}
	return held, err
}

func (v *Volumes) noteEmptied(id string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.emptied[id]++
}

// timesEmptied adds up how often the volumes of a job's cache mounts have been emptied.
func (v *Volumes) timesEmptied(volumes map[string]string) int {
	v.mu.Lock()
	defer v.mu.Unlock()
	times := 0
	for _, id := range volumes {
		times += v.emptied[id]
	}
	return times
}
