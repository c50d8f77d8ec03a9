package integration

import (
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/ingot-ci/ingot/internal/keys/certs"
)

// startDockerWithBuildKitImage gives the environment a dockerd that has the image which the host docker:// runs.
func (e *testEnv) startDockerWithBuildKitImage() {
	if err := e.startDocker(); err != nil {
		skipMissing(e.t, "Docker: "+err.Error())
	}
	const script = `"$0" "$@"
tar -C "$1" -c . | docker import --change 'ENTRYPOINT ["/bin/buildkitd"]' - moby/buildkit:v0.35.1`
	e.runTool("sh", "-ec", script,
		absolute(e.t, "../scripts/buildkit-image"), filepath.Join(e.dir, "image"), buildkitd(e.t), buildctl(e.t))
}

func TestDockerIsFoundThroughTheUsersContexts(t *testing.T) {
	t.Parallel()
	env := newTestEnv(t)
	env.startDockerWithBuildKitImage()
	hostVariable := slices.IndexFunc(env.vars,
		func(entry string) bool { return strings.HasPrefix(entry, "DOCKER_HOST=") })
	socket := strings.TrimPrefix(env.vars[hostVariable], "DOCKER_HOST=unix://")
	hostCerts, clientCerts := env.makeCerts("127.0.0.1")

	env.vars = append(env.vars, "DOCKER_CONFIG="+filepath.Join(env.dir, "docker-config"))
	secure := fmt.Sprintf("host=tcp://%s,ca=%[2]s/ca.pem,cert=%[2]s/cert.pem,key=%[2]s/key.pem",
		relayOverTLS(t, hostCerts, socket), clientCerts)
	env.runTool("docker", "context", "create", "secure", "--docker", secure)
	env.runTool("docker", "context", "create", "remote", "--docker", "host=ssh://builder"+socket)
	env.runTool("docker", "create", "--name", "broken", "moby/buildkit:v0.35.1", "--no-such-flag")
	env.vars = slices.Delete(env.vars, hostVariable, hostVariable+1)
	env.runTool("docker", "context", "use", "secure")

	// The current context leads through TLS.
	env.writePipeline("  a: {run: echo first}\n")
	env.start("run", "--host", "docker://").exits(0).waitFor("starting moby/buildkit")

	// DOCKER_CONTEXT overrides the current context. This ssh runs the remote command on this machine.
	calls := filepath.Join(env.dir, "ssh-calls")
	env.addProgram("ssh", `for command; do :; done; echo "$*" >>`+calls+`; exec sh -c "$command"`)
	env.vars = append(env.vars, "DOCKER_CONTEXT=remote")
	env.writePipeline("  a: {run: echo second}\n")
	env.mustRun("run", "--host", "docker://")
	requireText(t, contentOf(t, calls), "builder", "system dial-stdio")

	// The container called broken ends as soon as it has started.
	env.start("hosts", "--host", "docker://broken").exits(1).waitFor("BuildKit does not start")

	env.vars = append(env.vars, "DOCKER_CONTEXT=absent")
	env.start("hosts", "--host", "docker://").exits(1).waitFor(`cannot use the Docker context "absent"`)
}

// relayOverTLS offers a Unix socket on the loopback, to clients with a certificate. It returns the address.
func relayOverTLS(t *testing.T, certsDir, socket string) string {
	config, err := certs.Load(certsDir)
	must(t, err)
	// Docker's API is HTTP/1.1.
	config.NextProtos = nil
	listener, err := tls.Listen("tcp", "127.0.0.1:0", config)
	must(t, err)
	t.Cleanup(func() { listener.Close() })

	relay := func(client net.Conn) {
		defer func() { _ = client.Close() }()
		server, err := net.Dial("unix", socket)
		if err != nil {
			return
		}
		go func() {
			_, _ = io.Copy(server, client)
			_ = server.Close()
		}()
		_, _ = io.Copy(client, server)
	}
	go func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go relay(client)
		}
	}()
	return listener.Addr().String()
}
