package stock

import (
	"bufio"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"strings"
	"sync"

	gateway "github.com/moby/buildkit/frontend/gateway/client"
	"github.com/moby/buildkit/solver/pb"

	"github.com/ingot-ci/ingot/engine/sandbox/buildkit/solve"
	"github.com/ingot-ci/ingot/internal/daemon/buildkiterr"
)

// A stock daemon has no locks for Ingot. But it gives each mount of a private volume a copy that no one else has, and
// lets the mount of a locked volume wait. So each cache mount has a small lock volume of one of those kinds. A copy of
// the lock volume holds a random suffix, and whoever has that copy mounted may use the volume whose id has that suffix.

// lockVolumePrefix starts the id of a lock volume. With another prefix, daemons would lose what their volumes hold.
const lockVolumePrefix = "ingot-lane-"

// heldVolume is a volume that no other run uses until release is called, or the context of holdVolume ends.
type heldVolume struct {
	id      string
	release func()
}

// holdVolume takes a volume of the cache mount with a base id. The kind is that of the lock volume: private or locked.
func holdVolume(ctx context.Context, client solve.Client, base string, kind pb.CacheSharingOpt) (heldVolume, error) {
	fresh := rand.Text()
	mountLock := func(context.Context, gateway.Client) (gateway.Mount, error) {
		return solve.VolumeMount(&pb.CacheOpt{ID: lockVolumePrefix + base, Sharing: kind}), nil
	}
	readSuffix := `[ -s name ] || echo ` + fresh + ` >name; read -r name <name`
	suffix, unlock, err := keepMounted(ctx, client, mountLock, readSuffix)
	// The image lacks something, and the job's own first step will say what.
	if _, exited := buildkiterr.ExitCode(err); exited {
		return heldVolume{id: base + fresh, release: func() {}}, nil
	}
	if err != nil {
		return heldVolume{}, err
	}

	// The volume itself stays mounted too. BuildKit measures a volume that is idle, as between two steps, and gives
	// whoever asks for it meanwhile an empty one.
	id := base + suffix
	mountData := func(ctx context.Context, gw gateway.Client) (gateway.Mount, error) {
		return mountVolume(ctx, gw, client.Job.Spec, id)
	}
	repair := fmt.Sprintf("name=%s run=%s\n%s", fresh, shellQuote(client.Job.ColdRun()), repairScript)
	_, unmount, err := keepMounted(ctx, client, mountData, repair)
	if err != nil {
		unlock()
		return heldVolume{}, err
	}

	release := func() {
		var releasing sync.WaitGroup
		releasing.Go(unmount)
		unlock()
		releasing.Wait()
	}
	return heldVolume{id: id, release: release}, nil
}

// keepMounted runs a script in a volume, and returns the value that the script gives to $name. The container stays, in
// a session of its own, until unmount is called.
func keepMounted(
	ctx context.Context,
	client solve.Client,
	mount func(context.Context, gateway.Client) (gateway.Mount, error),
	text string,
) (name string, unmount func(), err error) {
	outputReader, outputWriter := io.Pipe()
	inputReader, inputWriter := io.Pipe()
	// The script ends when its input does.
	script := solve.Script{
		Text:   text + `; echo "$name"; read -r name || true`,
		Stdin:  inputReader,
		Stdout: outputWriter,
	}
	run := func(ctx context.Context, gw gateway.Client) error {
		volume, err := mount(ctx, gw)
		if err != nil {
			return err
		}
		return script.Run(ctx, gw, client.Job.Spec, volume)
	}
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		err := client.InSession(ctx, solve.NoSecrets{}, run)
		_ = outputWriter.CloseWithError(err)
	}()
	unmount = func() {
		_ = inputWriter.Close()
		<-ended
	}

	line, err := bufio.NewReader(outputReader).ReadString('\n')
	if err != nil {
		unmount()
		return "", nil, err
	}
	return strings.TrimSpace(line), unmount, nil
}
