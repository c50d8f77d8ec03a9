// Package hosts connects to build hosts, and assigns jobs to them. A host is a machine with a daemon, which is
// either Ingot's own or a stock buildkitd.
//
// This package is not stable: only pipeline and job keep their exported names.
package hosts

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"github.com/docker/cli/cli/connhelper/commandconn"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/keys/certs"
)

// Local is the address of the home's own daemon.
const Local = "local"

// addressFix is the advice that goes with each bad address.
const addressFix = "write local, unix:///PATH, tcp://HOST:PORT, ssh://[USER@]HOST[:PORT][/SOCKET], " +
	"kube-pod://POD or docker://"

// dialStdioScript connects its standard streams to the machine's daemon: Ingot's if it is installed, or else buildkitd.
const dialStdioScript = "if command -v ingot >/dev/null; " +
	"then exec ingot daemon dial-stdio; else exec buildctl dial-stdio; fi"

// plainWord matches text that a program cannot mistake for an option, and that a remote shell does not interpret.
var plainWord = regexp.MustCompile(`^[\w/][\w./:@+-]*$`)

// podOptions holds the query parameters of a kube-pod:// address. Each is an option of kubectl.
var podOptions = []string{"context", "namespace", "container"}

// transport reaches the daemon at one address.
type transport struct {
	// start starts the daemon before the first dial, which may take long. It is nil if there is nothing to start.
	start func(ctx context.Context, notice func(message string)) error
	dial  daemon.Dialer
}

// parseAddress returns the transport for any address but Local. It connects to nothing.
func parseAddress(address, tlsDir string) (transport, error) {
	parsed, err := url.Parse(address)
	if err != nil || hasPassword(parsed) {
		// The message does not quote the address, which may hold a password.
		return transport{}, fault.Mistake(errors.New("a host's address is malformed, or holds a password"), addressFix)
	}
	if !isSafeInCommand(parsed) {
		return transport{}, badAddress(address)
	}

	switch {
	case parsed.Scheme == "unix" && parsed.Host == "" && hasPath(parsed):
		return unixTransport(parsed.Path), nil
	case parsed.Scheme == "tcp" && parsed.Hostname() != "" && parsed.Port() != "" && !hasPath(parsed):
		return tlsTransport(parsed.Host, tlsDir)
	case parsed.Scheme == "ssh" && parsed.Hostname() != "":
		return sshTransport(parsed), nil
	case parsed.Scheme == "kube-pod" && parsed.Hostname() != "" && !hasPath(parsed):
		return podTransport(parsed), nil
	case parsed.Scheme == "docker" && parsed.Port() == "" && !hasPath(parsed):
		return dockerTransport(parsed.Host), nil
	}
	return transport{}, badAddress(address)
}

func badAddress(address string) error {
	err := fmt.Errorf("%q is not a host's address, nor the name of one in config.yml", address)
	return fault.Mistake(err, addressFix)
}

func hasPassword(address *url.URL) bool {
	_, isSet := address.User.Password()
	return isSet
}

func hasPath(address *url.URL) bool {
	return strings.Trim(address.Path, "/") != ""
}

// isSafeInCommand reports whether an address has only known parts, and each part that may become an argument of ssh
// or kubectl is a plain word.
func isSafeInCommand(address *url.URL) bool {
	if address.Opaque != "" || address.Fragment != "" {
		return false
	}
	parts := []string{address.User.Username(), address.Hostname()}
	if address.Scheme != "unix" {
		parts = append(parts, address.Path)
	}
	for option, values := range address.Query() {
		if address.Scheme != "kube-pod" || !slices.Contains(podOptions, option) {
			return false
		}
		parts = append(parts, values...)
	}

	for _, part := range parts {
		// An IPv6 address may start with two colons.
		if part != "" && !plainWord.MatchString(strings.TrimPrefix(part, "::")) {
			return false
		}
	}
	return true
}

func unixTransport(path string) transport {
	return transport{dial: func(ctx context.Context) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, "unix", path)
	}}
}

func tlsTransport(hostPort, tlsDir string) (transport, error) {
	config, err := certs.Load(tlsDir)
	if err != nil {
		return transport{}, err
	}
	dialer := &tls.Dialer{Config: config}
	return transport{dial: func(ctx context.Context) (net.Conn, error) {
		return dialer.DialContext(ctx, "tcp", hostPort)
	}}, nil
}

// isTLSFailure reports whether either end of a connection has refused the other in the TLS handshake.
func isTLSFailure(err error) bool {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return true
	}
	if _, notTLS := errors.AsType[tls.RecordHeaderError](err); notTLS {
		return true
	}
	// crypto/tls reports an alert as a failed operation with one of these names, and exports no type for it.
	failed, isOperation := errors.AsType[*net.OpError](err)
	return isOperation && (failed.Op == "remote error" || failed.Op == "local error")
}

func sshTransport(address *url.URL) transport {
	// BatchMode forbids prompts, which would hang a run that has several hosts.
	args := []string{"-T", "-o", "BatchMode=yes"}
	if address.User != nil {
		args = append(args, "-l", address.User.Username())
	}
	if address.Port() != "" {
		args = append(args, "-p", address.Port())
	}
	remoteCommand := "sh -c '" + dialStdioScript + "'"
	if hasPath(address) {
		remoteCommand = "buildctl --addr unix://" + address.Path + " dial-stdio"
	}
	args = append(args, "--", address.Hostname(), remoteCommand)
	return commandTransport("ssh", args)
}

func podTransport(address *url.URL) transport {
	args := []string{"exec", "-i"}
	for _, option := range podOptions {
		if value := address.Query().Get(option); value != "" {
			args = append(args, "--"+option+"="+value)
		}
	}
	args = append(args, address.Hostname(), "--", "sh", "-c", dialStdioScript)
	return commandTransport("kubectl", args)
}

// commandTransport runs a program for each connection, and talks through the program's standard streams.
func commandTransport(program string, args []string) transport {
	return transport{dial: func(ctx context.Context) (net.Conn, error) {
		// The process is the connection, so it has to outlast the context of the dial.
		return commandconn.New(context.WithoutCancel(ctx), program, args...)
	}}
}
