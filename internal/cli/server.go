package cli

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
	"runtime/debug"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/agent"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/server"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/system/headroom"
	"github.com/ingot-ci/ingot/internal/system/version"
)

func (a *app) serverCommand() *cli.Command {
	return &cli.Command{
		Name:  "server",
		Usage: "Coordinate runs for a fleet of agents",
		Description: "Its first start writes admin-token into INGOT_HOME. Its log is JSON, on standard error.\n\n" +
			"Example: ingot server --with-agent",
		Flags: []cli.Flag{
			&cli.StringFlag{
				Name:    "database",
				Usage:   "keep the state in PostgreSQL at `URL`, and not in SQLite",
				Sources: cli.EnvVars("INGOT_DATABASE"),
			},
			&cli.StringFlag{
				Name:    "blobs",
				Usage:   "keep blobs at `oci://HOST/REPOSITORY`, and not in a folder",
				Sources: cli.EnvVars("INGOT_BLOBS"),
			},
			&cli.StringFlag{
				Name:    "secrets-key",
				Usage:   "seal secrets with the key in `FILE`, and not server/secrets.key in the home",
				Sources: cli.EnvVars("INGOT_SECRETS_KEY"),
			},
			&cli.StringFlag{
				Name:    "listen",
				Local:   true,
				Value:   "127.0.0.1:7420",
				Usage:   "listen on `HOST:PORT`",
				Sources: cli.EnvVars("INGOT_LISTEN"),
			},
			&cli.StringFlag{
				Name:    "url",
				Local:   true,
				Usage:   "tell forges, browsers and clouds that the server is at `URL`",
				Sources: cli.EnvVars("INGOT_URL"),
			},
			&cli.StringFlag{Name: "tls-cert", Local: true, Usage: "serve HTTPS with the certificate in `FILE`"},
			&cli.StringFlag{Name: "tls-key", Local: true, Usage: "take that certificate's key from `FILE`"},
			&cli.BoolFlag{
				Name:  "behind-proxy",
				Local: true,
				Usage: "serve plain HTTP beyond loopback, as a proxy adds TLS",
			},
			&cli.BoolFlag{Name: "with-agent", Local: true, Usage: "also run an agent in the pool default"},
			&cli.StringFlag{
				Name:  "retention",
				Local: true,
				Value: "30d",
				Usage: "keep runs, and what is unused in the cache, for `DURATION`",
			},
			&cli.StringFlag{
				Name:  "lease",
				Local: true,
				Value: "30s",
				Usage: "take work from an agent or replica that is silent for `DURATION`",
			},
			&cli.StringFlag{
				Name:  "credential-life",
				Local: true,
				Value: "30d",
				Usage: "have an agent register again if it is offline for `DURATION`",
			},
			&cli.StringFlag{
				Name:  "id-token-life",
				Local: true,
				Value: "15m",
				Usage: "have a job's id-tokens expire `DURATION` after its start",
			},
			&cli.StringFlag{Name: "max-blob", Local: true, Value: "16GiB", Usage: "refuse a blob larger than `SIZE`"},
			&cli.IntFlag{
				Name:  "rate",
				Local: true,
				Value: server.DefaultRate,
				Usage: "refuse more than `N` requests a second from one token",
			},
		},
		Action: a.runServer,
		Commands: []*cli.Command{
			{
				Name:        "backup",
				Usage:       "Write the database and the blobs to a file, while the server runs",
				Description: "Example: ingot server backup ingot.backup",
				ArgsUsage:   "FILE",
				Action:      a.backup,
			},
			{
				Name:        "restore",
				Usage:       "Fill a new database and blob store from a backup",
				Description: "Example: ingot server restore ingot.backup",
				ArgsUsage:   "FILE",
				Action:      a.restore,
			},
			{
				Name:        "token",
				Usage:       "Write a new admin-token, when the last is lost or has expired",
				Description: "Example: ingot server token",
				Action:      a.renewAdminToken,
			},
		},
	}
}

func storageOf(cmd *cli.Command) (server.Storage, error) {
	h, err := home.Find()
	return server.Storage{
		Home:     h,
		Database: cmd.String("database"),
		Blobs:    cmd.String("blobs"),
		KeyFile:  cmd.String("secrets-key"),
	}, err
}

func serverOptions(cmd *cli.Command, log slog.Handler) (o server.Options, err error) {
	o.Storage, err = storageOf(cmd)
	if err != nil {
		return o, err
	}
	o.Log = slog.New(log)
	o.Rate = cmd.Int("rate")
	o.Config, err = o.Home.Config()
	if o.Rate < 1 {
		err = usageError(cmd, errors.New("--rate must be 1 or more"))
	}
	return o, cmp.Or(err,
		parseFlag(cmd, "retention", home.ParseLongDuration, &o.Retention),
		parseFlag(cmd, "lease", home.ParseLongDuration, &o.Lease),
		parseFlag(cmd, "credential-life", home.ParseLongDuration, &o.CredentialLife),
		parseFlag(cmd, "max-blob", home.ParseSize, &o.MaxBlob),
		parseFlag(cmd, "id-token-life", home.ParseLongDuration, &o.IDTokenLife),
		parseFlag(cmd, "url", parseOrigin, &o.URL))
}

func parseOrigin(text string) (string, error) {
	text = strings.TrimSuffix(text, "/")
	switch parsed, err := url.Parse(text); {
	case text == "":
	case err != nil || parsed.Host == "" || text != parsed.Scheme+"://"+parsed.Host:
		return "", errors.New("write https://HOST[:PORT], without a path")
	case parsed.Scheme != "https" && (parsed.Scheme != "http" || !api.IsLoopback(parsed.Hostname())):
		return "", errors.New("sessions would travel in the clear; plain HTTP is only for loopback")
	}
	return text, nil
}

// listenFor returns the URL at which this machine reaches the listener.
func listenFor(cmd *cli.Command) (listener net.Listener, config *tls.Config, origin string, err error) {
	host, _, err := net.SplitHostPort(cmd.String("listen"))
	switch secure := cmd.String("tls-cert") != "" || cmd.String("tls-key") != ""; {
	case err != nil:
		return nil, nil, "", usageError(cmd, fmt.Errorf("--listen takes HOST:PORT, not %q", cmd.String("listen")))
	case secure && cmd.Bool("with-agent"):
		return nil, nil, "", usageError(cmd,
			errors.New("--with-agent is for a server without TLS; start `ingot agent` beside this one"))
	case secure:
		pair, err := tls.LoadX509KeyPair(cmd.String("tls-cert"), cmd.String("tls-key"))
		if err != nil {
			return nil, nil, "", fault.Mistake(fmt.Errorf("cannot use the certificate: %w", err),
				"give both --tls-cert and --tls-key, in PEM form")
		}
		config = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS12}
	case !api.IsLoopback(host) && !cmd.Bool("behind-proxy"):
		return nil, nil, "", fault.Mistake(errors.New("beyond loopback, tokens and secrets would travel in the clear"),
			"give --tls-cert and --tls-key, or --behind-proxy if a proxy adds TLS")
	}
	listener, err = net.Listen("tcp", cmd.String("listen"))
	if err != nil {
		return nil, nil, "", fault.Mistake(err, "give --listen a free HOST:PORT")
	}
	address := *listener.Addr().(*net.TCPAddr)
	if address.IP.IsUnspecified() {
		address.IP = net.IPv4(127, 0, 0, 1)
	}
	if config == nil {
		return listener, nil, "http://" + address.String(), nil
	}
	return listener, config, "https://" + address.String(), nil
}

func (a *app) runServer(ctx context.Context, cmd *cli.Command) error {
	if cmd.Args().Present() {
		return showCommands(ctx, cmd)
	}
	lingers.Store(true)
	headroom.Drop()
	// The collector counts stacks, and there is one for each agent and each waiting job.
	debug.SetGCPercent(70)
	options, err := serverOptions(cmd, slog.NewJSONHandler(a.screen, nil))
	if err != nil {
		return err
	}
	listener, config, address, err := listenFor(cmd)
	if err != nil {
		return err
	}
	defer listener.Close()
	options.URL = cmp.Or(options.URL, address)
	s, err := server.Open(ctx, options)
	if err != nil {
		return err
	}
	defer s.Close()
	if err := s.ClaimHome(ctx); err != nil {
		return err
	}
	if err := os.WriteFile(options.Home.ServerAddress(), []byte(address+"\n"), 0o600); err != nil {
		return err
	}
	if _, absent := os.Stat(options.Home.AdminToken()); absent == nil {
		s.Log.Info("an admin's token is in " + options.Home.AdminToken())
	}
	s.Log.Info("listening", "url", address, "page", options.URL, "version", version.Release())
	if !cmd.Bool("with-agent") {
		return s.Serve(ctx, listener, config)
	}

	// The server outlasts its agent, whose jobs still have to report.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	served := inBackground(func() (struct{}, error) { return struct{}{}, s.Serve(serving, listener, nil) })
	own, err := agentDefaults(nil, "")
	if err == nil {
		own.Name = "local"
		own.Servers = address
		own.Token = s.InviteAgent
		own.Console = options.Log.Handler().WithAttrs([]slog.Attr{slog.String("agent", own.Name)})
		// An admin may have shut it out.
		err = agent.Run(ctx, own)
		if fault.IsMistake(err) {
			s.Log.Warn("going on without the agent", "error", err)
			err = nil
		}
	}
	if err == nil {
		<-ctx.Done()
	}
	stopServing()
	_, serveErr := served()
	return cmp.Or(err, serveErr)
}
