package translate

import (
	_ "embed"
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"github.com/moby/buildkit/client/llb"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// prologue goes before the wrapper on a stock daemon, and does what Ingot's own
// does from outside. It reads its settings from a secret. It writes to a named
// pipe, as BuildKit would clip a log: the output, the exit code, $INGOT_ENV,
// $INGOT_OUTPUT and what it knows of its network, with a mark before, between and after.
// It always ends with 0,
// so that BuildKit keeps the filesystem of a step that fails.
//
// Without a ledger, a tool that trusts mtimes must find all files newer than
// what its cache holds. Only where the job's step before was the last to use
// the cache is it enough to touch the files that have just arrived.
//
//go:embed stock.sh
var prologue string

// Stock is what a step needs on a BuildKit daemon other than Ingot's.
type Stock struct {
	// Pipe names the volume that holds the pipe for the job's output.
	Pipe     string
	Services map[string]netip.Addr
}

// Volume returns what a cache starts from on a stock daemon, where no one could hand it over to a step's user.
func Volume(spec *job.Spec) Chain { return Chain{spec: spec, state: emptyVolume()} }

func emptyVolume() llb.State {
	return llb.Scratch().File(llb.Mkdir("/"+stepcall.VolumeData, 0o777).Mkdir("/"+stepcall.VolumeMeta, 0o777))
}

func stockOptions(sandbox *job.Sandbox, settings Settings) []llb.RunOption {
	options := []llb.RunOption{
		llb.AddSecret("/dev/ingot-step", llb.SecretID(stepcall.SettingsSecret+string(settings.Execution)),
			llb.SecretFileOpt(0, 0, 0o444)),
		llb.AddMount("/dev/ingot", llb.Scratch(), llb.Tmpfs()),
		llb.AddMount(stepcall.PipeFolder, llb.Scratch(),
			llb.AsPersistentCacheDir(settings.Stock.Pipe, llb.CacheMountShared)),
	}
	if sandbox.NoNetwork {
		options = append(options, llb.Network(llb.NetModeNone))
	}
	for _, name := range slices.Sorted(maps.Keys(settings.Stock.Services)) {
		options = append(options, llb.AddExtraHost(name, settings.Stock.Services[name].AsSlice()))
	}
	// A container with a host name gets a new network namespace, which has no neighbours of earlier ones.
	if len(settings.Stock.Services) > 0 {
		options = append(options, llb.Hostname("buildkitsandbox"))
	}
	for i, cache := range sandbox.Caches {
		volume := llb.AsPersistentCacheDir(settings.CacheIDs[cache.Name], llb.CacheMountShared)
		options = append(options,
			llb.AddMount(cache.Path, emptyVolume(), volume, llb.SourcePath(stepcall.VolumeData)),
			llb.AddMount(fmt.Sprint("/dev/ingot-cache/", i), emptyVolume(), volume))
	}
	return options
}
