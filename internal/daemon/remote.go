package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/containerd/platforms"
	buildkit "github.com/moby/buildkit/client"
	"github.com/moby/buildkit/worker/label"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/store/budget"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// CapabilitiesLabel is the label of a stock daemon's worker that declares its capabilities.
const CapabilitiesLabel = "ingot.capabilities"

// Dialer opens a connection to a daemon that this home does not manage.
type Dialer func(context.Context) (net.Conn, error)

// Dial attaches to Ingot's daemon or to a stock buildkitd. For a stock daemon the store holds the locks, which then
// bind only this home's commands. The name is the host's, for messages and for those locks.
func Dial(ctx context.Context, dial Dialer, store *cas.Store, name string) (*Client, error) {
	socket, err := dial(ctx)
	if err != nil {
		return nil, err
	}
	recorder := &readErrorRecorder{Conn: socket}
	l, err := linkOver(recorder)
	if err != nil {
		return nil, err
	}
	client := &Client{link: l, Remote: true, store: store, name: name}
	stopWaiting := context.AfterFunc(ctx, l.close)
	var reply AttachReply
	client.session, err = MethodAttach.open(context.WithoutCancel(ctx), l.conn, AttachRequest{Protocol: Protocol})
	if err == nil {
		reply, err = client.session.next()
	}
	switch {
	case !stopWaiting():
		err = context.Cause(ctx)
	case status.Code(err) == codes.Unimplemented:
		client.Stock = true
		client.session = nil
		err = nil
	case err != nil:
		err = &connectionError{message: shortenConnectionMessage(status.Convert(err).Message()), cause: recorder.firstError()}
	case !reply.Accepted:
		err = fault.WithFix(fmt.Errorf("it runs ingot %s, which is stopping or speaks another protocol",
			reply.Status.Version), "use the same release on both machines")
	}
	client.Status = reply.Status
	if err == nil {
		client.BuildKit, err = buildkit.New(ctx, "",
			buildkit.WithContextDialer(func(ctx context.Context, _ string) (net.Conn, error) { return dial(ctx) }))
	}
	if err != nil {
		l.close()
		return nil, err
	}
	return client, nil
}

// Abilities is what a host says that it can do.
type Abilities struct {
	Version string
	// BuildKit is the version of a stock daemon.
	BuildKit string
	// Platforms has the native one first, and then the emulated ones.
	Platforms []ocispec.Platform
	// Devices holds CDI names, and Declared the capabilities that the host's owner has given it.
	Devices, Declared []string
	// OwnPorts is true where each job can have ports of its own.
	OwnPorts bool
}

// Abilities asks the host.
func (c *Client) Abilities(ctx context.Context) (Abilities, error) {
	workers, err := c.BuildKit.ListWorkers(ctx)
	if err == nil && len(workers) == 0 {
		err = errors.New("it has no worker")
	}
	if err != nil {
		return Abilities{}, err
	}
	worker := workers[0]
	abilities := Abilities{
		Version:   "ingot " + c.Status.Version,
		Platforms: worker.Platforms,
		Declared:  c.Status.Capabilities,
		OwnPorts:  true,
	}
	for _, device := range worker.CDIDevices {
		abilities.Devices = append(abilities.Devices, device.Name)
	}
	if len(abilities.Platforms) == 0 {
		abilities.Platforms = []ocispec.Platform{platforms.DefaultSpec()}
	}
	if c.Stock {
		abilities.Version, abilities.BuildKit = "BuildKit "+
			worker.BuildkitVersion.Version, worker.BuildkitVersion.Version
		abilities.Declared = strings.Fields(strings.ReplaceAll(worker.Labels[CapabilitiesLabel], ",", " "))
		abilities.OwnPorts = worker.Labels[label.Network] == "cni"
	}
	return abilities, nil
}

// Load is how busy and how full a host is.
type Load struct {
	// Running counts the containers, and Free the bytes left. Both are -1 where the host does not say.
	Running int   `json:"running"`
	Free    int64 `json:"free"`
	Used    int64 `json:"used"`
}

// Load asks the host.
func (c *Client) Load(ctx context.Context) (Load, error) {
	load := Load{Running: c.Status.Running, Free: c.Status.Free}
	snapshots, err := stockDisk{c.BuildKit}.Snapshots(ctx)
	for _, snapshot := range snapshots {
		load.Used += snapshot.Size
	}
	if c.Stock {
		// Each step that runs has a filesystem that is still being written.
		load.Free = -1
		load.Running = len(slices.DeleteFunc(snapshots, func(s budget.Snapshot) bool { return !s.Running }))
	}
	return load, cmp.Or(ctx.Err(), err)
}
