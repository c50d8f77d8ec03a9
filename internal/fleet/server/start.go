package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/engine"
	"github.com/ingot-ci/ingot/engine/inputs"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/internal/evidence"
	"github.com/ingot-ci/ingot/internal/evidence/attest"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/database"
	"github.com/ingot-ci/ingot/internal/fleet/server/convert"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/secret"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/internal/system/proctree"
)

// runEngine returns what has kept the run from a verdict, if anything has.
func (c *coordinator) runEngine(ctx context.Context) error {
	if err := cmp.Or(c.recall(), c.readNotebook(), c.startAttesting()); err != nil {
		return err
	}
	found, err := bind(c.Run, &c.Plan)
	if err != nil {
		return err
	} else if found.problems.Errors() > 0 {
		return fault.Mistake(fmt.Errorf("this version of the server finds a mistake: %s", found.problems.Sorted()[0]),
			"")
	}
	if c.Plan.Files.Base == "" {
		if err := c.storeFork(ctx, found); err != nil {
			return err
		}
	}
	options := engine.Options{
		ID:        c.Run.ID,
		Plan:      engine.BoundPlan(found.plan, found.jobs),
		Lock:      found.lock,
		Namespace: c.namespace(),
		History:   c.history,
		Locked:    c.Plan.Locked,
		Platform:  c.Plan.Platform,
		Push:      c.Plan.Push,
		NoCache:   c.Plan.NoCache || c.Plan.Cold,
		Cold:      c.Plan.Cold,
		Attestor:  c.attestor,
		Blobs:     c.scratch,
		Events:    c.record,
	}
	c.registries, err = images.New(images.Options{
		Blobs: c.scratch, Mirrors: c.Config.Mirrors, Access: c.access, Imports: c.importedNames(),
	})
	if err != nil {
		return err
	}
	options.Images = c.registries
	for _, imported := range c.Plan.Imports {
		if err := c.fetch(imported.Documents...); err != nil {
			return err
		}
	}
	dir := c.path("sources", fmt.Sprint(c.Run.ID, "-", c.charge.Fence))
	defer func() { _ = proctree.RemoveAll(dir) }()
	options.Source, err = c.unpackSource(ctx, dir)
	if err != nil {
		return err
	}
	_, err = engine.Run(ctx, options, c.backend(found.jobs))
	return cmp.Or(c.writeNotebook(), err)
}

// importedNames returns the names under which the client has sent images.
func (c *coordinator) importedNames() []images.Alias {
	var aliases []images.Alias
	for _, imported := range c.Plan.Imports {
		blobs := append([]digest.Digest{imported.Root}, imported.Documents...)
		aliases = append(aliases, images.Alias{Name: imported.Name, Blobs: blobs})
	}
	return aliases
}

// recall reads how far the run has come.
func (c *coordinator) recall() error {
	ends, err := c.db.Jobs().Ends(c.life, c.Run.ID)
	if err == nil {
		c.enqueued, err = c.db.Queue().UnrecordedJobs(c.life, c.Run.ID)
	}
	if err == nil {
		c.project, err = c.db.Projects().Get(c.life, c.Run.Project)
	}
	if c.check(err) != nil {
		return err
	}
	for _, end := range ends {
		c.earlier[end.Outcome.Name] = end
		err = cmp.Or(err, c.fetchDescription(&end.Outcome.Result))
	}
	return err
}

func (c *coordinator) readSecrets() error {
	stored, err := c.db.Variables().List(c.life, c.Run.Project)
	if c.check(err) != nil {
		return err
	}
	given, err := c.safe.openAll(c.Run.Project, c.PlannedRun.Secrets)
	if err != nil {
		return err
	}
	secrets, err := c.secretsFor(stored, c.Run.Scope, given)
	if err == nil {
		c.secrets.Store(&secrets)
	}
	return err
}

func (c *coordinator) startAttesting() error {
	if err := c.readSecrets(); err != nil {
		return err
	}
	// An agent has only its own job's secrets to hide.
	hidden := secret.Sought(c.secrets.Load().values())
	masked := func(values map[string]string) map[string]string {
		result := map[string]string{}
		for name, value := range values {
			result[name] = hidden.Mask(value)
		}
		return result
	}
	c.request = evidence.Request{
		Source:     c.Plan.Source,
		Pipeline:   convert.ToAPIDefinition(c.Plan.Definition).Describe(),
		Parameters: masked(c.Plan.Definition.Parameters),
		Vars:       masked(c.Plan.Vars),
		Event:      c.Plan.Event,
	}
	// That a working tree is a commit's is only the client's word.
	c.request.Source.Dirty = !c.Run.Commit.Verified
	name, _ := os.Hostname()
	c.attestor = attest.New(attest.Options{
		Key:       c.key,
		KeyWith:   c.agentKey,
		Blobs:     c.scratch,
		Run:       c.Run.ID,
		Namespace: c.namespace(),
		Runner:    attest.Runner(name, c.key, c.Config),
		Secrets:   c.secrets.Load().values(),
		Request:   func() (evidence.Request, error) { return c.request, nil },
	})
	return nil
}

func (c *coordinator) agentKey(id string) []keys.Public {
	agent, err := c.db.Agents().ByTrustedKey(c.life, printable(id))
	if !errors.Is(err, database.ErrNotFound) {
		_ = c.check(err)
	}
	found, _ := keys.Parse(agent.Key)
	return found
}

// unpackSource lets the server hash the files itself, as no client is believed about a key.
func (c *coordinator) unpackSource(ctx context.Context, dir string) (*source.Tree, error) {
	const tree = "tree"
	if err := c.check(os.MkdirAll(dir, 0o700)); err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(dir)
	if c.check(err) != nil {
		return nil, err
	}
	defer root.Close()
	files := c.Plan.Files
	err = c.unpack(files.Base, root, tree)
	for _, name := range files.Removed {
		if err == nil && filepath.IsLocal(name) {
			err = root.RemoveAll(path.Join(tree, name))
		}
	}
	if err == nil && files.Patch != "" {
		err = c.unpack(files.Patch, root, tree)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot unpack the source: %w", err)
	}
	return source.List(ctx, source.Options{Root: filepath.Join(dir, tree), Unfiltered: true})
}

func (c *coordinator) unpack(d digest.Digest, root *os.Root, sub string) error {
	if err := c.fetch(d); err != nil {
		return err
	}
	file, left, err := c.scratch.File(d)
	if err != nil {
		return err
	}
	defer file.Close()
	// A sparse entry could fill the disk from a few bytes.
	if err := archive.Walk(file, func(entry archive.Entry, _ io.Reader) error {
		left -= entry.Size
		if left < 0 {
			return errors.New("the archive claims to hold more than its own size")
		}
		return nil
	}); err != nil {
		return err
	}
	content, err := c.scratch.Reader(d)
	if err != nil {
		return err
	}
	defer content.Close()
	return archive.Extract(content, root, sub)
}

// sentHistory is known by the digest of its archive, and not by the commit that the client says it is of.
type sentHistory struct{ *coordinator }

func (c *coordinator) history() (inputs.History, error) {
	if c.Plan.History == "" {
		return nil, fault.Mistake(errors.New("the run was sent without its git history"), "")
	}
	return sentHistory{c}, nil
}

func (h sentHistory) Digest() digest.Digest { return h.Plan.History }

func (h sentHistory) Uncommitted() []string { return h.Plan.Uncommitted }

func (h sentHistory) InSubfolder() bool { return h.Plan.Source.Path != "" }

func (h sentHistory) Pack(_ context.Context, w io.Writer) error {
	if err := h.fetch(h.Plan.History); err != nil {
		return err
	}
	return h.scratch.Copy(w, h.Plan.History)
}
