// Package hosts reaches build hosts, and deals jobs out to them.
package hosts

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"regexp"
	"strings"

	"github.com/docker/cli/cli/connhelper/commandconn"

	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/keys/certs"
)

// Local is the address of the home's own daemon.
const Local = "local"

const addressForms = "write local, unix:///PATH, tcp://HOST:PORT, ssh://[USER@]HOST[:PORT][/SOCKET], kube-pod://POD or docker://"

// address is a way to a daemon.
type address struct {
	// start, unless it is nil, comes before the first dial, and may take long.
	start func(ctx context.Context, notice func(string)) error
	dial  daemon.Dialer
}

// plainWord can be taken neither for an option nor, by a remote shell, for anything but a word.
var plainWord = regexp.MustCompile(`^[\w/][\w./:@+-]*$`)

func parseAddress(text, tlsDir string) (address, error) {
	u, err := url.Parse(text)
	if _, hasPassword := cmp.Or(u, &url.URL{}).User.Password(); err != nil || hasPassword {
		// It is not quoted, as it may hold a password.
		return address{}, fault.Mistake(errors.New("a host's address is malformed, or holds a password"), addressForms)
	}
	parts := []string{u.User.Username(), u.Hostname()}
	if u.Scheme != "unix" {
		parts = append(parts, u.Path)
	}
	valid := u.Opaque == "" && u.Fragment == ""
	for key, values := range u.Query() {
		valid = valid && u.Scheme == "kube-pod" && (key == "context" || key == "namespace" || key == "container")
		parts = append(parts, values...)
	}
	for _, part := range parts {
		valid = valid && (part == "" || plainWord.MatchString(strings.TrimPrefix(part, "::")))
	}
	hasPath := strings.Trim(u.Path, "/") != ""
	switch {
	case !valid:
	case u.Scheme == "unix" && u.Host == "" && hasPath:
		return address{
			dial: func(ctx context.Context) (net.Conn, error) {
				return new(net.Dialer).DialContext(ctx, "unix", u.Path)
			},
		}, nil
	case u.Scheme == "tcp" && u.Hostname() != "" && u.Port() != "" && !hasPath:
		config, err := certs.Load(tlsDir)
		return address{dial: func(ctx context.Context) (net.Conn, error) {
			return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", u.Host)
		}}, err
	case u.Scheme == "ssh" && u.Hostname() != "":
		return overSSH(u, hasPath), nil
	case u.Scheme == "kube-pod" && u.Hostname() != "" && !hasPath:
		return inPod(u), nil
	case u.Scheme == "docker" && !hasPath && u.Port() == "":
		return inDocker(u.Host), nil
	}
	return address{}, fault.Mistake(fmt.Errorf("%q is not a host's address, nor the name of one in config.yml", text),
		addressForms)
}

// eitherDaemon joins its standard streams to whichever daemon the machine has.
const eitherDaemon = "if command -v ingot >/dev/null; then exec ingot daemon dial-stdio; else exec buildctl dial-stdio; fi"

func command(program string, args ...string) daemon.Dialer {
	return func(ctx context.Context) (net.Conn, error) {
		// The process is the connection, and outlasts the call.
		return commandconn.New(context.WithoutCancel(ctx), program, args...)
	}
}

func overSSH(u *url.URL, hasSocket bool) address {
	// A prompt would hang a run that has several hosts.
	args := []string{"-T", "-o", "BatchMode=yes"}
	if u.User != nil {
		args = append(args, "-l", u.User.Username())
	}
	if u.Port() != "" {
		args = append(args, "-p", u.Port())
	}
	remote := "sh -c '" + eitherDaemon + "'"
	if hasSocket {
		remote = "buildctl --addr unix://" + u.Path + " dial-stdio"
	}
	return address{dial: command("ssh", append(args, "--", u.Hostname(), remote)...)}
}

func inPod(u *url.URL) address {
	args := []string{"exec", "-i"}
	for _, option := range []string{"context", "namespace", "container"} {
		if value := u.Query().Get(option); value != "" {
			args = append(args, "--"+option+"="+value)
		}
	}
	return address{dial: command("kubectl", append(args, u.Hostname(), "--", "sh", "-c", eitherDaemon)...)}
}
