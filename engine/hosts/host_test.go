package hosts

import (
	"crypto/tls"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/keys/certs"
)

// issueCerts makes a new authority, and returns the folders of its certificates for 127.0.0.1 and for a client.
func issueCerts(t *testing.T) (host, client string) {
	dir := t.TempDir()
	_, err := certs.Issue(dir, []string{"127.0.0.1"})
	must(t, err)
	return filepath.Join(dir, "127.0.0.1"), filepath.Join(dir, "client")
}

// serveOnce hands the first connection to a loopback port to a function, and returns the port's address.
func serveOnce(t *testing.T, handle func(net.Conn)) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		handle(conn)
		// Closing with unread data would reset the connection before the client has read the answer.
		_, _ = io.Copy(io.Discard, conn)
		_ = conn.Close()
	}()
	return "tcp://" + listener.Addr().String()
}

func TestAFailureOfTLSPointsAtTheCertificates(t *testing.T) {
	hostCerts, clientCerts := issueCerts(t)
	serverConfig, err := certs.Load(hostCerts)
	must(t, err)
	handshake := func(conn net.Conn) { _ = tls.Server(conn, serverConfig).Handshake() }
	greet := func(conn net.Conn) { _, _ = io.WriteString(conn, "hello\n") }

	_, otherAuthority := issueCerts(t)
	// This client trusts the server, but the server does not trust the client.
	_, untrustedClient := issueCerts(t)
	authority, err := os.ReadFile(filepath.Join(clientCerts, "ca.pem"))
	must(t, err)
	must(t, os.WriteFile(filepath.Join(untrustedClient, "ca.pem"), authority, 0o600))

	for name, test := range map[string]struct {
		certs      string
		server     func(net.Conn)
		wantAdvice bool
	}{
		"the client refuses the server": {otherAuthority, handshake, true},
		"the server refuses the client": {untrustedClient, handshake, true},
		"the server does not speak TLS": {clientCerts, greet, true},
		"the server hangs up":           {clientCerts, func(conn net.Conn) { _ = conn.Close() }, false},
	} {
		t.Run(name, func(t *testing.T) {
			host := &Host{Host: home.Host{Address: serveOnce(t, test.server), TLS: test.certs}, timeout: time.Minute}
			err := host.connect(t.Context(), Options{})
			if err == nil || strings.Contains(fault.Fix(err), "certificates") != test.wantAdvice {
				t.Errorf("got %v, with the advice %q", err, fault.Fix(err))
			}
		})
	}
}

// The libraries report this only as text, so the test fails if an upgrade rewords it.
func TestTheErrorOfAProgramIsWhatItWroteToStandardError(t *testing.T) {
	// The program reads gRPC's greeting first, so that the client's write succeeds and its read fails.
	const script = "head -c 33 >/dev/null; echo 'Permission  denied' >&2; exit 255"
	failing := commandTransport("sh", []string{"-c", script})
	_, err := daemon.Dial(t.Context(), failing.dial, nil, "lab")
	if err == nil || err.Error() != "Permission denied" {
		t.Errorf("got %v", err)
	}
}
