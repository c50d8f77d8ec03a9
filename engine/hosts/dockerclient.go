package hosts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/docker/cli/cli/config"
	"github.com/docker/cli/cli/config/configfile"
	dockercontext "github.com/docker/cli/cli/context"
	"github.com/docker/cli/cli/context/docker"
	"github.com/docker/cli/cli/context/store"
	"github.com/docker/cli/opts"
	"github.com/moby/moby/client"

	"github.com/ingot-ci/ingot/internal/fault"
)

// This file finds the user's Docker as the docker program does. The package of docker/cli that has these rules,
// cli/command, would bring in cobra and several exporters of telemetry, and slow the start of every command.

const (
	// dockerFix is the advice that goes with a failure to use Docker.
	dockerFix = "check that Docker is installed and that `docker info` works"
	// defaultDockerContext is not stored anywhere. Variables such as DOCKER_HOST describe it.
	defaultDockerContext = "default"
)

// dockerClient is a client of the user's Docker, with the user's config.json.
type dockerClient struct {
	*client.Client
	config *configfile.ConfigFile
}

// newDockerClient returns a client for the user's current context. It connects to nothing yet. The caller closes it.
func newDockerClient() (*dockerClient, error) {
	// A damaged config.json counts as an empty one, as it does for the docker program.
	userConfig := config.LoadDefaultConfigFile(io.Discard)
	contextName := currentDockerContext(userConfig)
	api, err := newContextClient(contextName, userConfig)
	if err != nil {
		return nil, fault.WithFix(fmt.Errorf("cannot use the Docker context %q: %w", contextName, err), dockerFix)
	}
	return &dockerClient{Client: api, config: userConfig}, nil
}

// PingDocker asks the Docker that docker:// would use for a sign of life, and returns its address.
func PingDocker(ctx context.Context) (address string, err error) {
	engine, err := newDockerClient()
	if err != nil {
		return "", err
	}
	defer engine.close()
	_, err = engine.Ping(ctx, client.PingOptions{})
	return engine.DaemonHost(), err
}

func newContextClient(contextName string, userConfig *configfile.ConfigFile) (*client.Client, error) {
	endpoint, err := dockerEndpoint(contextName)
	if err != nil {
		return nil, err
	}
	options, err := endpoint.ClientOpts()
	if err != nil {
		return nil, err
	}
	return client.New(append(options, client.WithHTTPHeaders(userConfig.HTTPHeaders))...)
}

// currentDockerContext returns the name of the context to use. DOCKER_HOST overrides every stored context.
func currentDockerContext(userConfig *configfile.ConfigFile) string {
	if os.Getenv(client.EnvOverrideHost) != "" {
		return defaultDockerContext
	}
	return cmp.Or(os.Getenv("DOCKER_CONTEXT"), userConfig.CurrentContext, defaultDockerContext)
}

// dockerEndpoint returns the address and the TLS material of a context.
func dockerEndpoint(contextName string) (docker.Endpoint, error) {
	if contextName == defaultDockerContext {
		return dockerEndpointFromVariables()
	}
	endpointType := store.EndpointTypeGetter(docker.DockerEndpoint, func() any { return &docker.EndpointMeta{} })
	contexts := store.New(config.ContextStoreDir(), store.NewConfig(nil, endpointType))
	metadata, err := contexts.GetMetadata(contextName)
	if err != nil {
		return docker.Endpoint{}, err
	}
	address, err := docker.EndpointFromContext(metadata)
	if err != nil {
		return docker.Endpoint{}, err
	}
	return docker.WithTLSData(contexts, contextName, address)
}

// dockerEndpointFromVariables returns the endpoint of the default context.
func dockerEndpointFromVariables() (docker.Endpoint, error) {
	verifies := os.Getenv(client.EnvTLSVerify) != ""
	usesTLS := verifies || os.Getenv("DOCKER_TLS") != ""
	host, err := opts.ParseHost(usesTLS, os.Getenv(client.EnvOverrideHost))
	if err != nil {
		return docker.Endpoint{}, err
	}
	endpoint := docker.Endpoint{EndpointMeta: docker.EndpointMeta{Host: host}}
	if !usesTLS {
		return endpoint, nil
	}

	endpoint.SkipTLSVerify = !verifies
	folder := cmp.Or(os.Getenv(client.EnvOverrideCertPath), config.Dir())
	endpoint.TLSData, err = dockercontext.TLSDataFromFiles(
		filepath.Join(folder, "ca.pem"),
		pathIfExists(filepath.Join(folder, "cert.pem")),
		pathIfExists(filepath.Join(folder, "key.pem")),
	)
	return endpoint, err
}

// pathIfExists returns "" in place of the path of a missing file.
func pathIfExists(path string) string {
	if _, err := os.Stat(path); errors.Is(err, fs.ErrNotExist) {
		return ""
	}
	return path
}

// proxyVariables returns the variables that `proxies` in config.json gives each new container.
func (d *dockerClient) proxyVariables() []string {
	var variables []string
	for name, value := range d.config.ParseProxyConfig(d.DaemonHost(), nil) {
		variables = append(variables, name+"="+*value)
	}
	slices.Sort(variables)
	return variables
}

// close ends the client's idle connections. With an ssh:// endpoint, each of those is a process.
func (d *dockerClient) close() {
	_ = d.Close()
}
