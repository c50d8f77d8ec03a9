package local

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/cache/shared"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/keys"
	"github.com/ingot-ci/ingot/internal/keys/signing"
	"github.com/ingot-ci/ingot/internal/system/userfile"
)

// Sharing names a run's shared cache, and the keys that sign and verify its entries and its evidence.
type Sharing struct {
	// Address is a folder, or oci://HOST/REPOSITORY.
	Address string
	// SignKey is the file of a private key.
	SignKey string
	// TrustKeys holds files of public keys, in addition to those of the settings.
	TrustKeys []string
}

// signKeyFile returns the file of the run's private key, or "" if the run signs nothing.
func (r *Run) signKeyFile() string { return cmp.Or(r.Options.Sharing.SignKey, r.State.Config.SignKey) }

// readSharing returns the options of the shared cache, without their namespace and events. omit holds the paths of
// the cache and of the private keys, which are not source.
func (r *Run) readSharing() (options shared.Options, omit []string, err error) {
	config := r.State.Config
	options = shared.Options{
		Address: cmp.Or(r.Options.Sharing.Address, config.SharedCache),
		Blobs:   r.State.Blobs,
		Timeout: config.SharedCacheTimeout,
	}
	if folder := shared.Folder(options.Address); folder != "" {
		folder = userfile.Resolve(folder)
		if folder == userfile.Resolve(r.Project.Root) {
			err := errors.New("the shared cache needs a folder of its own, and not the project's")
			return options, nil, fault.Usage(err)
		}
		omit = append(omit, folder)
	} else if r.Options.Offline {
		options.Address = ""
	}

	if file := r.signKeyFile(); file != "" {
		options.Signer, err = signing.Read(file)
		if err != nil {
			return options, nil, err
		}
		omit = append(omit, userfile.Resolve(file))
	}

	trusted := slices.Concat(r.Options.Sharing.TrustKeys, config.TrustKeys)
	options.Trusted, err = keys.ReadAll(trusted)
	if err != nil {
		return options, nil, err
	}
	for _, file := range trusted {
		// The private key of the pair may lie beside the public one.
		omit = append(omit, userfile.Resolve(strings.TrimSuffix(file, ".pub")+".key"))
	}
	return options, omit, nil
}

// forkID returns the id that keeps the run's caches apart from those of other forks. It is empty in the other scopes.
func (r *Run) forkID(ctx context.Context) (cache.ForkID, error) {
	name := r.Options.Fork
	if r.Revision.Scope != cache.Fork {
		if name != "" {
			return "", fault.Usage(errors.New("--fork goes with --scope fork"))
		}
		return "", nil
	}

	// As with the scope, no option overrules what an outer CI system says of a pull request.
	if number := r.Revision.PullNumber; number != 0 {
		return cache.NewForkID("pull request", strconv.Itoa(number)), nil
	}
	if name != "" {
		return cache.NewForkID("name", name), nil
	}
	return r.forkIDOfContent(ctx)
}

// forkIDOfContent returns the id for a fork whose name is not known. Such runs share a cache only if their code is
// identical, so none reads what other code has left. The commit alone would not do, as a script may have patched the
// checkout.
func (r *Run) forkIDOfContent(ctx context.Context) (cache.ForkID, error) {
	state, err := r.Revision.State()
	if err != nil {
		return "", err
	}
	files, err := r.Source.Digest(ctx, r.Source.All())
	if err != nil {
		return "", err
	}

	// The pipeline and its lock count separately, as an ignore file can leave them out of the source.
	definition, err := json.Marshal(r.Loaded.Parsed.Contents())
	if err != nil {
		return "", err
	}
	lock := r.Loaded.Lock.Marshal()
	return cache.NewForkID("content", state.Commit, files.String(), string(definition), string(lock)), nil
}
