package cli

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"

	"github.com/ingot-ci/ingot/cache"
)

// forkID returns what keeps this run's caches from those of other forks. It is empty in the other scopes.
func (w *work) forkID(ctx context.Context, l *loaded, rev *revision) (cache.ForkID, error) {
	name := w.cmd.String("fork")
	switch {
	case rev.scope != cache.Fork && name != "":
		return "", usageError(w.cmd, errors.New("--fork goes with --scope fork"))
	case rev.scope != cache.Fork:
		return "", nil
	// As with the scope, no flag overrules what an outer system says of a pull request.
	case rev.pullNumber != 0:
		return cache.NewForkID("pull request", strconv.Itoa(rev.pullNumber)), nil
	case name != "":
		return cache.NewForkID("name", name), nil
	}
	return w.forkIDOfContent(ctx, l, rev)
}

// forkIDOfContent is for a fork that nothing names. Its runs share a cache only if they have the very same code, so
// none reads what other code has left. The commit alone would not do, as a script may have patched the checkout.
func (w *work) forkIDOfContent(ctx context.Context, l *loaded, rev *revision) (cache.ForkID, error) {
	state, err := rev.state()
	if err != nil {
		return "", err
	}
	tree := w.options.Source
	files, err := tree.Digest(ctx, tree.All())
	if err != nil {
		return "", err
	}
	// The pipeline and its lock count by themselves, as an ignore file can leave them out of the source.
	definition, err := json.Marshal(l.plan.Contents())
	if err != nil {
		return "", err
	}
	return cache.NewForkID("content", state.Commit, files.String(), string(definition), string(l.lock.Marshal())), nil
}
