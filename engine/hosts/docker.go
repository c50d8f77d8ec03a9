package hosts

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/containerd/errdefs"
	"github.com/containerd/platforms"
	"github.com/moby/moby/api/pkg/authconfig"
	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/registry"
	"github.com/moby/moby/client"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/ingot-ci/ingot/internal/fault"
)

const (
	// The address docker:// runs buildKitImage, which comes from buildKitRegistry.
	buildKitVersion  = "v0.35.1"
	buildKitImage    = "moby/buildkit:" + buildKitVersion
	buildKitRegistry = "docker.io"

	// buildKitStartTimeout is how long BuildKit may take to answer after its container has started.
	buildKitStartTimeout = time.Minute
	buildKitPollInterval = 100 * time.Millisecond
)

// dockerTransport reaches a stock buildkitd in the named container of the user's Docker. The name may be empty.
func dockerTransport(name string) transport {
	target := buildKitContainer{name: cmp.Or(name, "ingot-buildkit-"+buildKitVersion)}
	return transport{start: target.start, dial: target.dial}
}

// buildKitContainer is a Docker container that runs buildkitd. It outlives the command, and later commands reuse it.
type buildKitContainer struct {
	name string
}

// start creates and starts the container as far as needed, and returns once BuildKit answers in it.
func (c buildKitContainer) start(ctx context.Context, notice func(message string)) error {
	docker, err := newDockerClient()
	if err != nil {
		return err
	}
	defer docker.close()

	existing, err := docker.ContainerList(ctx, client.ContainerListOptions{
		All:     true,
		Filters: client.Filters{}.Add("name", "^"+c.name+"$"),
	})
	if err != nil {
		return dockerError("ps", err)
	}
	if len(existing.Items) == 0 {
		notice("starting " + buildKitImage + " in the container " + c.name)
		if err := c.create(ctx, docker); err != nil {
			return dockerError("create", err)
		}
	}
	if len(existing.Items) == 0 || existing.Items[0].State != container.StateRunning {
		if _, err := docker.ContainerStart(ctx, c.name, client.ContainerStartOptions{}); err != nil {
			return dockerError("start", err)
		}
	}
	return c.awaitBuildKit(ctx, docker)
}

// create creates the container, and pulls its image if Docker lacks it.
func (c buildKitContainer) create(ctx context.Context, docker *dockerClient) error {
	platform, err := defaultDockerPlatform()
	if err != nil {
		return err
	}
	options := client.ContainerCreateOptions{
		Name:     c.name,
		Platform: platform,
		Config: &container.Config{
			Image: buildKitImage,
			// The entitlements grant nothing by themselves: the command asks for consent to a privileged step.
			Cmd: []string{
				"--oci-worker-net=bridge",
				"--allow-insecure-entitlement=security.insecure",
				"--allow-insecure-entitlement=device",
			},
			Env: slices.Concat(
				[]string{"BUILDKIT_STEP_LOG_MAX_SIZE=268435456", "BUILDKIT_STEP_LOG_MAX_SPEED=-1"},
				docker.proxyVariables(),
			),
		},
		HostConfig: &container.HostConfig{
			Privileged: true,
			Init:       new(true),
			Binds:      []string{c.name + ":/var/lib/buildkit"},
		},
	}

	_, err = docker.ContainerCreate(ctx, options)
	if errdefs.IsNotFound(err) {
		if err := pullBuildKit(ctx, docker, platform); err != nil {
			return err
		}
		_, err = docker.ContainerCreate(ctx, options)
	}
	if errdefs.IsConflict(err) {
		// Another command has created the container in the meantime.
		return nil
	}
	return err
}

// defaultDockerPlatform returns the platform that the user wants for all containers, or nil for that of Docker itself.
func defaultDockerPlatform() (*ocispec.Platform, error) {
	name := os.Getenv("DOCKER_DEFAULT_PLATFORM")
	if name == "" {
		return nil, nil
	}
	platform, err := platforms.Parse(name)
	if err != nil {
		return nil, fmt.Errorf("DOCKER_DEFAULT_PLATFORM: %w", err)
	}
	return &platform, nil
}

// pullBuildKit has Docker pull the image, with the user's credentials for its registry. The platform may be nil.
func pullBuildKit(ctx context.Context, docker *dockerClient, platform *ocispec.Platform) error {
	credentials, err := docker.config.GetAuthConfig(buildKitRegistry)
	if err != nil {
		return err
	}
	encoded, err := authconfig.Encode(registry.AuthConfig{
		Username:      credentials.Username,
		Password:      credentials.Password,
		Auth:          credentials.Auth,
		ServerAddress: credentials.ServerAddress,
		IdentityToken: credentials.IdentityToken,
		RegistryToken: credentials.RegistryToken,
	})
	if err != nil {
		return err
	}

	options := client.ImagePullOptions{RegistryAuth: encoded}
	if platform != nil {
		options.Platforms = []ocispec.Platform{*platform}
	}
	progress, err := docker.ImagePull(ctx, buildKitImage, options)
	if err != nil {
		return err
	}
	return progress.Wait(ctx)
}

// awaitBuildKit returns once BuildKit answers in the container.
func (c buildKitContainer) awaitBuildKit(ctx context.Context, docker *dockerClient) error {
	deadline := time.Now().Add(buildKitStartTimeout)
	for {
		err := c.run(ctx, docker, "buildctl", "--timeout", "1", "debug", "info")
		if ctx.Err() != nil {
			return ctx.Err()
		}
		if err == nil {
			return nil
		}
		// Docker answers with a conflict if the container is not running.
		if errdefs.IsConflict(err) || time.Now().After(deadline) {
			err = fmt.Errorf("BuildKit does not start: docker exec: %w", err)
			return fault.WithFix(err, "see `docker logs "+c.name+"`")
		}
		time.Sleep(buildKitPollInterval)
	}
}

// dockerError names the failed operation as the docker program does, so that the user can try it there.
func dockerError(operation string, err error) error {
	return fault.WithFix(fmt.Errorf("docker %s: %w", operation, err), dockerFix)
}
