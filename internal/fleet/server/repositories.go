package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/database/record"
	"github.com/ingot-ci/ingot/internal/fleet/forge"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/internal/source/gitmirror"
	"github.com/ingot-ci/ingot/pipeline"
)

const (
	plainGit    = "git"
	defaultPoll = time.Minute
	readTrouble = "cannot read the repository: "
)

// connection is a repository with its secrets opened.
type connection struct {
	record.Repository
	mirror gitmirror.Mirror
	// forge is nil for plain git.
	forge      forge.Forge
	hookSecret string
}

func (s *Server) mirrorDir(r record.Repository) string {
	return s.path("mirrors", digest.FromString(r.Project + " " + r.URL).Encoded()[:32])
}

// secretsPlace keeps a token from opening for another address.
func secretsPlace(r record.Repository) string {
	return fmt.Sprint("the repository ", r.URL, " of ", r.Project)
}

func (s *Server) open(r record.Repository) (*connection, error) {
	secrets, err := s.safe.openAll(secretsPlace(r), r.Secrets)
	if err != nil {
		return nil, err
	}
	c := &connection{Repository: r, hookSecret: secrets["hook"]}
	token := secrets["token"]
	c.mirror = gitmirror.Mirror{Dir: s.mirrorDir(r), URL: r.URL, Reads: r.Reads}
	if r.Forge == plainGit {
		c.mirror.User, c.mirror.Password, _ = strings.Cut(token, ":")
		return c, c.mirror.Check()
	}
	c.forge, err = forge.Open(forge.Address{Kind: forge.Kind(r.Forge), URL: r.URL, Base: r.ForgeURL}, token)
	if err != nil {
		return nil, err
	}
	c.mirror.User = c.forge.GitUser()
	c.mirror.Password = token
	return c, c.mirror.Check()
}

func (s *Server) connection(ctx context.Context, project string) (*connection, error) {
	r, err := s.db.Repositories().Get(ctx, project)
	if err != nil {
		return nil, lacks(err,
			"the project %s has no repository; an admin connects one with `ingot admin repo connect URL`", project)
	}
	return s.open(r)
}

func (s *Server) hookURL(r record.Repository) string {
	return s.URL + strings.Replace(api.Hook.Path, "{id}", r.Hook, 1)
}

// noteTrouble shows a failure in the list of repositories, until the same kind of call has passed.
func (s *Server) noteTrouble(ctx context.Context, c *connection, topic string, failure error) {
	text := ""
	if failure != nil && ctx.Err() == nil {
		text = printable(withFix(failure))
		s.Log.Warn(strings.TrimSuffix(topic, ": "), "project", c.Project, "error", failure)
	} else if !strings.HasPrefix(c.Trouble, topic) {
		return
	}
	c.Trouble = ""
	if s.db.Repositories().NoteTrouble(ctx, c.Project, topic, text) == nil && text != "" {
		c.Trouble = topic + text
	}
}

func isOnLoopback(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && api.IsLoopback(parsed.Hostname())
}

func (s *Server) checkRepository(r *api.Repository) error {
	if r.Forge == plainGit {
		r.Poll = cmp.Or(r.Poll, defaultPoll)
	}
	switch malformed := pipeline.Names(slices.Concat(r.TrustedBranches, r.TrustedTags)).Check(); {
	case !slices.Contains([]forge.Kind{forge.GitHub, forge.GitLab, forge.Gitea, plainGit}, forge.Kind(r.Forge)):
		return invalid("there is no forge %.50q; choose from github, gitlab, gitea, which is also for Forgejo, and git",
			r.Forge)
	case malformed != nil:
		return invalid("%v", malformed)
	case r.Forge != plainGit && !strings.HasPrefix(r.URL, "https://") && !strings.HasPrefix(r.URL, "http://"):
		return invalid("a forge's repository is named by its https:// address")
	case r.Token == "" && r.Forge != plainGit:
		return invalid("a forge needs a token, to create the webhook and to report statuses")
	case r.Token != "" && r.Forge == plainGit && !strings.Contains(r.Token, ":"):
		return invalid("for plain git, the credential is USER:PASSWORD")
	case r.Token != "" && strings.HasPrefix(r.URL, "http://") && !isOnLoopback(r.URL):
		return invalid("%.200s would get the token in the clear; use https://", r.URL)
	case r.File != "" && !fs.ValidPath(r.File):
		return invalid("the pipeline's file is a path from the repository's root, such as ci/ingot.yml")
	case r.Poll != 0 && r.Poll < time.Second:
		return invalid("a repository is polled once a second at most")
	case r.Poll == 0 && isOnLoopback(s.URL) && !isOnLoopback(r.URL):
		return invalid("the forge cannot reach this server at %s; start it with --url, or connect with --poll", s.URL)
	}
	return cmp.Or(checkName("a project", r.Project), checkText("the repository's URL", r.URL))
}

func (s *Server) connect(ctx context.Context, b *bearer, wanted api.Repository) error {
	if err := s.checkRepository(&wanted); err != nil {
		return err
	}
	r := convert.ToRecordRepository(wanted)
	r.Hook = strings.ToLower(rand.Text())
	secrets := map[string]string{"token": wanted.Token, "hook": rand.Text()}
	// Its runs, caches and secrets must not pass to another repository by a slip.
	earlier, err := s.connection(ctx, wanted.Project)
	switch {
	case err == nil && strings.TrimSuffix(earlier.URL, ".git") != strings.TrimSuffix(wanted.URL, ".git"):
		return unable("the project %s has the repository %s; disconnect that first, or name another project",
			wanted.Project, earlier.URL)
	case err == nil:
		r.Hook = earlier.Hook
		secrets["hook"] = earlier.hookSecret
	case connect.CodeOf(err) != connect.CodeNotFound:
		return err
	}
	r.Secrets = s.safe.sealAll(secretsPlace(r), secrets)
	c, err := s.open(r)
	if err != nil {
		return outward(err)
	}
	refs, err := c.mirror.Refs(ctx)
	if err == nil && c.Poll == 0 {
		err = c.forge.SetHook(ctx, s.hookURL(r), c.hookSecret)
	} else if err == nil && earlier != nil && earlier.Poll == 0 {
		err = earlier.forge.RemoveHook(ctx, s.hookURL(r))
	}
	if err != nil {
		return outward(err)
	}
	target := c.mirror.Name() + " to " + r.Project
	if trusted := slices.Concat(r.TrustedBranches, r.TrustedTags); len(trusted) > 0 {
		target += ", trusting " + strings.Join(trusted, " ")
	}
	if len(r.Reads) > 0 {
		target += ", reading " + strings.Join(r.Reads, " ")
	}
	return s.audited(ctx, b, "connect", printable(target), func(tx database.Tx) error {
		seen := seenOf(refs)
		if last, err := tx.Repositories().LockRefs(ctx, r.Project); err == nil && earlier != nil && earlier.Poll > 0 {
			seen = last
		} else if r.Poll == 0 {
			seen.Commits = nil
		}
		if err := cmp.Or(tx.Projects().Add(ctx, r.Project), tx.Repositories().Put(ctx, r, seen)); err != nil {
			return err
		}
		_, err := tx.Triggers().Add(ctx, r.Project, "connect "+newID(), record.Cause{})
		return err
	})
}

// disconnect goes ahead where the forge does not answer, as the token may be what has been withdrawn.
func (s *Server) disconnect(ctx context.Context, b *bearer, ref api.ProjectRef) error {
	c, err := s.connection(ctx, printable(ref.Project))
	if err != nil {
		return err
	}
	if err := s.audited(ctx, b, "disconnect", c.mirror.Name()+" from "+c.Project, func(tx database.Tx) error { return tx.Repositories().Delete(ctx, c.Project) }); err != nil || c.Poll > 0 {
		return err
	}
	if err := c.forge.RemoveHook(ctx, s.hookURL(c.Repository)); err != nil {
		return unable("the repository is disconnected, but its webhook has to be removed by hand: %v", err)
	}
	return nil
}

// dropMirrors deletes this replica's copies of the repositories that are no longer connected.
func (s *Server) dropMirrors(ctx context.Context) error {
	folders, _ := os.ReadDir(s.path("mirrors"))
	connected, err := s.db.Repositories().List(ctx)
	for _, folder := range folders {
		dir := s.path("mirrors", folder.Name())
		if err == nil && !slices.ContainsFunc(connected,
			func(r record.Repository) bool { return strings.HasPrefix(dir, s.mirrorDir(r)) }) {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}
	return err
}
