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

// startDockerWithBuildKitImage gives the site a dockerd that has the image which docker:// runs.
func (s *site) startDockerWithBuildKitImage() {
	if err := s.startDocker(); err != nil {
		unavailable(s.t, "Docker: "+err.Error())
	}
	const script = `"$0" "$@"
tar -C "$1" -c . | docker import --change 'ENTRYPOINT ["/bin/buildkitd"]' - moby/buildkit:v0.35.1`
	s.runTool("sh", "-ec", script,
		absolute(s.t, "../scripts/buildkit-image"), filepath.Join(s.dir, "image"), buildkitd(s.t), buildctl(s.t))
}

func TestDockerIsFoundThroughTheUsersContexts(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.startDockerWithBuildKitImage()
	hostVariable := slices.IndexFunc(s.env, func(entry string) bool { return strings.HasPrefix(entry, "DOCKER_HOST=") })
	socket := strings.TrimPrefix(s.env[hostVariable], "DOCKER_HOST=unix://")
	hostCerts, clientCerts := s.makeCerts("127.0.0.1")

	s.env = append(s.env, "DOCKER_CONFIG="+filepath.Join(s.dir, "docker-config"))
	secure := fmt.Sprintf("host=tcp://%s,ca=%[2]s/ca.pem,cert=%[2]s/cert.pem,key=%[2]s/key.pem",
		relayOverTLS(t, hostCerts, socket), clientCerts)
	s.runTool("docker", "context", "create", "secure", "--docker", secure)
	s.runTool("docker", "context", "create", "remote", "--docker", "host=ssh://builder"+socket)
	s.runTool("docker", "create", "--name", "broken", "moby/buildkit:v0.35.1", "--no-such-flag")
	s.env = slices.Delete(s.env, hostVariable, hostVariable+1)
	s.runTool("docker", "context", "use", "secure")

	// The current context leads through TLS.
	s.pipeline("  a: {run: echo first}\n")
	s.start("run", "--host", "docker://").exits(0).says("starting moby/buildkit")

	// DOCKER_CONTEXT overrides the current context. This ssh runs the remote command on this machine.
	calls := filepath.Join(s.dir, "ssh-calls")
	s.addProgram("ssh", `for command; do :; done; echo "$*" >>`+calls+`; exec sh -c "$command"`)
	s.env = append(s.env, "DOCKER_CONTEXT=remote")
	s.pipeline("  a: {run: echo second}\n")
	s.ok("run", "--host", "docker://")
	requireText(t, contentOf(t, calls), "builder", "system dial-stdio")

	// The container called broken ends as soon as it has started.
	s.start("hosts", "--host", "docker://broken").exits(1).says("BuildKit does not start")

	s.env = append(s.env, "DOCKER_CONTEXT=absent")
	s.start("hosts", "--host", "docker://").exits(1).says(`cannot use the Docker context "absent"`)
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
