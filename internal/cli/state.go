package cli

import (
	"time"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/cache/history"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/project"
	"github.com/ingot-ci/ingot/internal/store/cas"
)

// state is the user's home, open for one command.
type state struct {
	home   home.Home
	config home.Config
	blobs  *cas.Store
	// id names the command's lease, and its run if it is one.
	id    string
	lease *cas.Lease
}

// openState returns a state that the caller closes. Until then, nothing that
// the command uses is evicted.
func openState() (*state, error) {
	s, err := openUnleased()
	if err != nil {
		return nil, err
	}
	s.id = history.NewID(time.Now())
	s.lease, err = s.blobs.Lease(s.id)
	return s, err
}

// openUnleased is for commands that have to work on a full disk.
func openUnleased() (s *state, err error) {
	s = &state{}
	s.home, err = home.Find()
	if err != nil {
		return nil, err
	}
	s.config, err = s.home.Config()
	if err != nil {
		return nil, err
	}
	s.blobs, err = cas.Open(s.home.Store())
	return s, err
}

func (s *state) close() { s.lease.Release() }

func (s *state) images(offline bool) (*images.Store, error) {
	return images.New(images.Options{Blobs: s.blobs, Mirrors: s.config.Mirrors, Offline: offline})
}

func (s *state) history(p project.Project) history.History {
	return history.Open(s.home.Runs(), p.Root, s.blobs.Leased)
}

func findProject(cmd *cli.Command) (project.Project, error) {
	return project.Find(cmd.String("directory"), cmd.String("file"))
}
