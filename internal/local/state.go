package local

import (
	"context"
	"os"
	"time"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/daemon"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/project"
	"github.com/ingot-ci/ingot/internal/store/budget"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// State is the user's home with its settings and its store, open for one command.
type State struct {
	Home   home.Home
	Config home.Config
	Blobs  *cas.Store

	// id names the command's lease, and its run if it has one.
	id    string
	lease *cas.Lease
}

// OpenState opens the home with a lease on its store, so that nothing which the command uses is evicted until it
// calls Close.
func OpenState() (*State, error) {
	s, err := OpenUnleased()
	if err != nil {
		return nil, err
	}
	s.id = history.NewID(time.Now())
	s.lease, err = s.Blobs.Lease(s.id)
	if err != nil {
		return nil, err
	}
	return s, nil
}

// OpenUnleased opens the home without a lease, for commands that have to work on a full disk. The state needs no Close.
func OpenUnleased() (*State, error) {
	found, err := home.Find()
	if err != nil {
		return nil, err
	}
	config, err := found.Config()
	if err != nil {
		return nil, err
	}
	blobs, err := cas.Open(found.Store())
	if err != nil {
		return nil, err
	}
	return &State{Home: found, Config: config, Blobs: blobs}, nil
}

// Close releases the lease.
func (s *State) Close() { s.lease.Release() }

// Images returns the home's images. If offline is true, they ask no registry.
func (s *State) Images(offline bool) (*images.Store, error) {
	return images.New(images.Options{Blobs: s.Blobs, Mirrors: s.Config.Mirrors, Offline: offline})
}

// History returns the records of a project's runs.
func (s *State) History(p project.Project) history.History {
	return history.Open(s.Home.Runs(), p.Root, s.Blobs.Leased)
}

// EvidenceStore returns the evidence of the home's signed runs.
func (s *State) EvidenceStore() attest.Store {
	return attest.Store{Dir: s.Home.Evidence(), Retention: s.Config.EvidenceRetention}
}

// HostChoice names the build hosts that a command uses. The zero value leaves the choice to the settings.
type HostChoice struct {
	// Names holds addresses, or names of hosts in config.yml.
	Names []string
	// TLS is the folder of the certificates for TCP, or empty for the default.
	TLS string
}

// Hosts returns the chosen build hosts.
func (s *State) Hosts(choice HostChoice) ([]home.Host, error) {
	return hosts.Choose(s.Home, s.Config, choice.Names, choice.TLS)
}

// Trim evicts by a policy, and reports what takes up the disk budget afterwards. The zero policy evicts nothing.
// Trim goes through the daemon, unless the home has never had one.
func (s *State) Trim(ctx context.Context, policy budget.Policy, notice func(string)) (budget.Report, error) {
	files := daemon.FilesOf(s.Home)
	if _, err := os.Stat(files.BuildKit()); err != nil {
		return budget.Disk{Store: s.Blobs}.Trim(ctx, policy)
	}

	files.SpendReserve()
	client, err := daemon.Connect(ctx, daemon.Options{Home: s.Home, Notice: notice})
	if err != nil {
		return budget.Report{}, err
	}
	defer client.Close()
	return client.Trim(ctx, policy)
}
