// Package service runs a server or an agent as a long-lived process on this machine. It opens the server's listener,
// joins an agent to a server in one process, restarts an agent that has updated itself, and writes an agent's systemd
// unit and a server's backup file.
package service

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/agent"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/server"
	"github.com/ingot-ci/ingot/internal/local"
	"github.com/ingot-ci/ingot/internal/system/atomicfile"
	"github.com/ingot-ci/ingot/internal/system/version"
)

// Server describes the process of a server.
type Server struct {
	// Options has a URL that defaults to the listener's.
	Options server.Options
	// Listen is HOST:PORT.
	Listen string
	// TLSCert and TLSKey are files. If both are empty, the server speaks plain HTTP.
	TLSCert, TLSKey string
	// BehindProxy allows plain HTTP beyond loopback.
	BehindProxy bool
	// WithAgent also runs an agent, in the pool default.
	WithAgent bool
}

// ParseOrigin checks the URL at which others reach a server, and drops a slash at its end. The URL may be empty.
func ParseOrigin(text string) (string, error) {
	text = strings.TrimSuffix(text, "/")
	if text == "" {
		return "", nil
	}
	parsed, err := url.Parse(text)
	if err != nil || parsed.Host == "" || text != parsed.Scheme+"://"+parsed.Host {
		return "", errors.New("write https://HOST[:PORT], without a path")
	}
	isLocalHTTP := parsed.Scheme == "http" && api.IsLoopback(parsed.Hostname())
	if parsed.Scheme != "https" && !isLocalHTTP {
		return "", errors.New("sessions would travel in the clear; plain HTTP is only for loopback")
	}
	return text, nil
}

// Run serves until ctx ends and the work that is under way has finished.
func (s Server) Run(ctx context.Context) error {
	config, err := s.tlsConfig()
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", s.Listen)
	if err != nil {
		return fault.Mistake(err, "give --listen a free HOST:PORT")
	}
	defer listener.Close()

	address := localURL(listener, config != nil)
	options := s.Options
	options.URL = cmp.Or(options.URL, address)
	opened, err := server.Open(ctx, options)
	if err != nil {
		return err
	}
	defer opened.Close()
	if err := opened.ClaimHome(ctx); err != nil {
		return err
	}

	// Commands in the same home read the address while the server starts. Each start writes it again.
	addressFile := atomicfile.File{Path: options.Storage.Home.ServerAddress(), Mode: 0o600, NoSync: true}
	if err := addressFile.WriteBytes([]byte(address + "\n")); err != nil {
		return err
	}
	if _, err := os.Stat(options.Storage.Home.AdminToken()); err == nil {
		s.Options.Log.Info("an admin's token is in " + options.Storage.Home.AdminToken())
	}
	s.Options.Log.Info("listening", "url", address, "page", options.URL, "version", version.Release())
	if s.WithAgent {
		return s.serveWithAgent(ctx, opened, listener, address)
	}
	return opened.Serve(ctx, listener, config)
}

// tlsConfig returns nil for plain HTTP. It refuses a listener to which secrets would travel in the clear.
func (s Server) tlsConfig() (*tls.Config, error) {
	host, _, err := net.SplitHostPort(s.Listen)
	if err != nil {
		return nil, fault.Usage(fmt.Errorf("--listen takes HOST:PORT, not %q", s.Listen))
	}
	if s.TLSCert == "" && s.TLSKey == "" {
		if !api.IsLoopback(host) && !s.BehindProxy {
			return nil, fault.Mistake(errors.New("beyond loopback, tokens and secrets would travel in the clear"),
				"give --tls-cert and --tls-key, or --behind-proxy if a proxy adds TLS")
		}
		return nil, nil
	}

	if s.WithAgent {
		err := errors.New("--with-agent is for a server without TLS; start `ingot agent` beside this one")
		return nil, fault.Usage(err)
	}
	pair, err := tls.LoadX509KeyPair(s.TLSCert, s.TLSKey)
	if err != nil {
		return nil, fault.Mistake(fmt.Errorf("cannot use the certificate: %w", err),
			"give both --tls-cert and --tls-key, in PEM form")
	}
	return &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}, nil
}

// localURL returns the URL at which this machine reaches a listener.
func localURL(listener net.Listener, secure bool) string {
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if secure {
		return "https://" + address.String()
	}
	return "http://" + address.String()
}

// serveWithAgent stops the server only after the agent, whose jobs still have to report.
func (s Server) serveWithAgent(ctx context.Context, opened *server.Server, listener net.Listener, url string) error {
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	served := make(chan error, 1)
	go func() { served <- opened.Serve(serving, listener, nil) }()

	agentErr := s.runAgent(ctx, opened, url)
	if agentErr == nil {
		<-ctx.Done()
	}
	stopServing()
	serveErr := <-served
	return cmp.Or(agentErr, serveErr)
}

func (s Server) runAgent(ctx context.Context, opened *server.Server, url string) error {
	options, err := AgentDefaults(local.HostChoice{})
	if err != nil {
		return err
	}
	options.Name = "local"
	options.Servers = url
	options.Token = opened.InviteAgent
	options.Console = s.Options.Log.Handler().WithAttrs([]slog.Attr{slog.String("agent", options.Name)})

	err = agent.Run(ctx, options)
	// An admin may have shut the agent out.
	if fault.IsMistake(err) {
		s.Options.Log.Warn("going on without the agent", "error", err)
		return nil
	}
	return err
}
