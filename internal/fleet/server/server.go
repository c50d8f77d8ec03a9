// Package server coordinates runs, and leases their jobs to agents. All that must
// last is in its database and its blobs, so any replica may be killed at any time.
package server

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fault/panics"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/keys/signing"
)

// The defaults of Options.
const (
	defaultLease          = 30 * time.Second
	defaultRetention      = 30 * 24 * time.Hour
	defaultCredentialLife = 30 * 24 * time.Hour
	defaultMaxBlob        = 16 << 30
	DefaultRate           = 200
	defaultIDTokenLife    = 15 * time.Minute
)

// errStopping tells the end of the server from that of a connection.
var errStopping = errors.New("the server is stopping")

// Storage says where a server keeps its state.
type Storage struct {
	Home home.Home
	// Database is a postgres:// URL, and Blobs a registry's address. Without them, both are in the home.
	Database, Blobs string
	// KeyFile holds the key that secrets are sealed with. It too is in the home by default.
	KeyFile string
}

func (s Storage) path(names ...string) string {
	return filepath.Join(s.Home.Server(), filepath.Join(names...))
}

func (s Storage) database() string { return cmp.Or(s.Database, s.path("ingot.db")) }

// Options configures a server. All replicas have the same.
type Options struct {
	Storage
	Config home.Config
	// Lease is how long an agent or a replica may stay silent before its work goes to another.
	Lease                                  time.Duration
	Retention, CredentialLife, IDTokenLife time.Duration
	// URL is where forges, browsers and clouds reach it. It has no path.
	URL     string
	MaxBlob int64
	// Rate is the number of requests a second that one bearer may make.
	Rate int
	Log  *slog.Logger

	// bodyTime is how long the body of a procedure or a webhook may take to come. Tests shorten it.
	bodyTime time.Duration
}

// Server is one replica.
type Server struct {
	Options
	db    *database.DB
	blobs *blobStore
	space *space
	safe  safe
	// key signs the statements of runs.
	key   *signing.Key
	alone *flock.Flock

	dispatcher         dispatcher
	latest             latestCensus
	limits, pageLimits limits
	metrics            *metrics
	// turning guards the making of keys for id-tokens, and checkouts has a place for each commit that is being read.
	turning   sync.Mutex
	checkouts chan struct{}
}

// Open returns a server that the caller closes. The first start makes the pool `default` and an admin's token.
func Open(ctx context.Context, options Options) (s *Server, err error) {
	s = &Server{Options: options, alone: flock.New(options.path("lock")), checkouts: make(chan struct{}, 4)}
	s.Lease, s.Retention, s.CredentialLife = cmp.Or(s.Lease, defaultLease), cmp.Or(s.Retention,
		defaultRetention), cmp.Or(s.CredentialLife, defaultCredentialLife)
	s.MaxBlob, s.Rate, s.IDTokenLife = cmp.Or(s.MaxBlob, defaultMaxBlob), cmp.Or(s.Rate,
		DefaultRate), cmp.Or(s.IDTokenLife, defaultIDTokenLife)
	s.bodyTime = cmp.Or(s.bodyTime, time.Minute)
	s.blobs, err = openBlobs(s.Storage)
	if err != nil {
		return nil, err
	}
	// On a full disk, SQLite needs the reserve in order to open.
	s.space = newSpace(s.Storage)
	s.space.tendReserve()
	s.db, err = database.Open(ctx, s.database())
	if err != nil {
		return nil, err
	}
	s.metrics = newMetrics(s)
	err = s.establish(ctx)
	if err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// Close comes after Serve has returned.
func (s *Server) Close() {
	s.db.Close()
	_ = s.alone.Close()
}

// establish reads the server's keys, or on the first start makes all that it needs.
func (s *Server) establish(ctx context.Context) error {
	const signingKey = "signing key"
	keyFile := cmp.Or(s.KeyFile, s.path("secrets.key"))
	sealed, err := s.db.Settings().Get(ctx, signingKey)
	isNew := errors.Is(err, database.ErrNotFound)
	if err != nil && !isNew {
		return err
	}
	s.safe, err = openSafe(keyFile, isNew)
	if err != nil {
		return err
	}
	if isNew {
		s.key, err = signing.New()
		if err != nil {
			return err
		}
		err = s.db.WriteDurably(ctx, func(tx database.Tx) error {
			if first, err := tx.Settings().Add(ctx, signingKey, s.safe.seal(signingKey, s.key.Marshal())); err != nil ||
				!first {
				return err
			}
			return cmp.Or(tx.Pools().Put(ctx, record.Pool{Name: defaultPool, Scopes: defaultScopes}),
				s.writeAdminToken(ctx, tx))
		})
		if err == nil {
			sealed, err = s.db.Settings().Get(ctx, signingKey)
		}
	}
	if err != nil {
		return err
	}
	private, err := s.safe.open(signingKey, sealed)
	if err != nil {
		return fault.Mistake(fmt.Errorf("%s is not the key that this database's secrets are sealed with", keyFile),
			keyFix)
	}
	s.key, err = signing.Parse(private)
	return err
}

// Serve answers on a listener until the context ends. config is nil for plain HTTP.
func (s *Server) Serve(ctx context.Context, listener net.Listener, config *tls.Config) error {
	outer := ctx
	ctx, stop := context.WithCancelCause(context.WithoutCancel(outer))
	defer context.AfterFunc(outer, func() { stop(errStopping) })()
	var chores sync.WaitGroup
	defer chores.Wait()
	s.URL = cmp.Or(s.URL, "http://"+listener.Addr().String())
	mux := s.routes()
	site, inner := s.site(mux)
	chores.Go(func() { serveInner(ctx, mux, inner) })
	for _, chore := range []func(context.Context){
		s.db.Listen, s.dispatch, s.takeRuns, s.reap, s.retain, s.handleTriggers, s.pollRepositories, s.keepSchedules,
		s.sendStatuses,
	} {
		chores.Go(func() { chore(ctx) })
	}
	chores.Go(func() { s.watchSpace(ctx) })
	chores.Go(func() { s.mendDates(ctx) })
	web := &http.Server{
		Handler:           site,
		TLSConfig:         config,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    16 << 10,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ErrorLog:          slog.NewLogLogger(s.Log.Handler(), slog.LevelWarn),
	}
	chores.Go(func() {
		<-ctx.Done()
		closing, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = web.Shutdown(closing)
		_ = web.Close()
	})
	var err error
	if config != nil {
		err = web.ServeTLS(listener, "", "")
	} else {
		err = web.Serve(listener)
	}
	stop(errStopping)
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

// ClaimHome comes before Serve.
func (s *Server) ClaimHome(ctx context.Context) error {
	if taken, err := s.alone.TryLock(); err != nil {
		return err
	} else if !taken {
		return fault.Mistake(fmt.Errorf("another server is using %s", s.Home.Dir),
			"give each replica an INGOT_HOME of its own")
	}
	if err := cmp.Or(s.checkBlobStore(ctx), os.RemoveAll(s.path("sources"))); err != nil || s.db.IsShared() {
		return err
	}
	return s.db.RunLeases().EndAll(ctx)
}

// checkBlobStore keeps out a replica that would not find the others' blobs, and declare them lost.
func (s *Server) checkBlobStore(ctx context.Context) error {
	own := []byte("a registry")
	if mark := s.path("id"); s.Blobs == "" {
		own, _ = os.ReadFile(mark)
		if len(own) == 0 {
			own = []byte("the folder " + newID())
			if err := attest.WriteFile(mark, own); err != nil {
				return err
			}
		}
	}
	if _, err := s.db.Settings().Add(ctx, database.BlobsSetting, own); err != nil || !s.db.IsShared() {
		return err
	}
	used, err := s.db.Settings().Get(ctx, database.BlobsSetting)
	if err == nil && !bytes.Equal(used, own) {
		return fault.Mistake(fmt.Errorf("this database's blobs are in %s, and this server's in %s", used, own),
			"give all replicas the same --blobs; `ingot server backup` and `restore` move a server to a registry")
	}
	return err
}

// every does a chore at once, and again after each interval or signal, until the context ends.
func (s *Server) every(
	ctx context.Context,
	interval time.Duration,
	signal <-chan struct{},
	what string,
	chore func() error,
) {
	tick := time.NewTicker(interval)
	defer tick.Stop()
	for ctx.Err() == nil {
		if err := panics.Catch(chore); err != nil && ctx.Err() == nil {
			s.space.note(err, 0)
			s.Log.Error("cannot "+what, "error", err)
		}
		select {
		case <-ctx.Done():
		case <-signal:
		case <-tick.C:
		}
	}
}
