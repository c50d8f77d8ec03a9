package daemon

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/containerd/platforms"
	"github.com/moby/buildkit/worker/label"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// capabilitiesLabel is the label of a stock daemon's worker that declares the daemon's capabilities.
const capabilitiesLabel = "ingot.capabilities"

// Dial attaches to a daemon that the home does not manage, which may be Ingot's or a stock buildkitd. For a stock
// daemon the store holds the locks, which then bind only this home's commands. The context bounds only this call.
func Dial(ctx context.Context, dial Dialer, store *cas.Store, hostName string) (*Client, error) {
	socket, err := dial(ctx)
	if err != nil {
		return nil, err
	}
	recorder := &readErrorRecorder{Conn: socket}
	conn, err := newConnection(recorder)
	if err != nil {
		return nil, err
	}

	client := &Client{Remote: true, conn: conn, hostName: hostName, store: store}
	if err := client.attachRemotely(ctx, recorder); err != nil {
		conn.close()
		return nil, err
	}
	client.BuildKit, err = newBuildKitClient(ctx, dial)
	if err != nil {
		conn.close()
		return nil, err
	}
	return client, nil
}

// attachRemotely introduces the client, and finds out which kind of daemon answers on the socket.
func (c *Client) attachRemotely(ctx context.Context, socket *readErrorRecorder) error {
	attachment, reply, err := c.conn.attach(ctx, AttachRequest{Protocol: Protocol})
	switch {
	case errors.Is(err, errAttachInterrupted):
		return context.Cause(ctx)
	case status.Code(err) == codes.Unimplemented:
		c.Stock = true
		return nil
	case err != nil:
		message := shortenConnectionMessage(status.Convert(err).Message())
		return &connectionError{message: message, cause: socket.firstError()}
	case !reply.Accepted:
		err := fmt.Errorf("it runs ingot %s, which is stopping or speaks another protocol", reply.Status.Version)
		return fault.WithFix(err, "use the same release on both machines")
	}
	c.attachment = attachment
	c.Status = reply.Status
	return nil
}

// Abilities is what a daemon says that it can do.
type Abilities struct {
	// Version names the daemon's program and its version, for the user.
	Version string
	// BuildKit is the version of a stock daemon. It is empty for Ingot's.
	BuildKit string
	// Platforms holds the native platform first, and then the emulated ones.
	Platforms []ocispec.Platform
	// Devices holds the CDI names of the daemon's devices.
	Devices []string
	// Declared holds the capabilities that the daemon's owner has given it.
	Declared []string
	// OwnPorts is true if each job can listen on ports of its own, as it does not share the machine's network.
	OwnPorts bool
}

// Abilities asks the daemon what it can do.
func (c *Client) Abilities(ctx context.Context) (Abilities, error) {
	workers, err := c.BuildKit.ListWorkers(ctx)
	if err != nil {
		return Abilities{}, err
	}
	if len(workers) == 0 {
		return Abilities{}, errors.New("it has no worker")
	}
	worker := workers[0]

	abilities := Abilities{Platforms: worker.Platforms}
	if len(abilities.Platforms) == 0 {
		abilities.Platforms = []ocispec.Platform{platforms.DefaultSpec()}
	}
	for _, device := range worker.CDIDevices {
		abilities.Devices = append(abilities.Devices, device.Name)
	}
	if c.Stock {
		abilities.BuildKit = worker.BuildkitVersion.Version
		abilities.Version = "BuildKit " + abilities.BuildKit
		abilities.Declared = strings.Fields(strings.ReplaceAll(worker.Labels[capabilitiesLabel], ",", " "))
		abilities.OwnPorts = worker.Labels[label.Network] == "cni"
	} else {
		abilities.Version = "ingot " + c.Status.Version
		abilities.Declared = c.Status.Capabilities
		abilities.OwnPorts = true
	}
	return abilities, nil
}

// Load is how busy and how full a host is.
type Load struct {
	// Running counts the containers that are running.
	Running int `json:"running"`
	// Free is the number of bytes left on the daemon's disk, or -1 if the daemon does not say.
	Free int64 `json:"free"`
	// Used is the size of the daemon's snapshots in bytes.
	Used int64 `json:"used"`
}

// Load asks the daemon how busy and how full it is. With an error, it still returns what it has found out.
func (c *Client) Load(ctx context.Context) (Load, error) {
	load := Load{Running: c.Status.Running, Free: c.Status.Free}
	if c.Stock {
		load.Free = -1
	}
	snapshots, err := c.snapshots().Snapshots(ctx)
	for _, snapshot := range snapshots {
		load.Used += snapshot.Size
		// A stock daemon does not count its containers, but each has a filesystem that is still being written.
		if c.Stock && snapshot.Running {
			load.Running++
		}
	}
	if ctx.Err() != nil {
		return load, ctx.Err()
	}
	return load, err
}
