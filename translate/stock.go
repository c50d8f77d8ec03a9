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

// prologue is the shell script that goes before the wrapper on a stock daemon. It does from inside the step what
// Ingot's daemon does from outside. Like the wrapper, it is part of the LLB, and is explained here for that reason.
//
// It reads its settings from a secret. As BuildKit would clip a log, it writes to a named pipe: the step's output,
// the exit code, $INGOT_ENV, $INGOT_OUTPUT and what it has seen of the network, with a separator before, between and
// after them. It always exits with 0, so that BuildKit keeps the filesystem of a step that fails.
//
// It also keeps the marker files in the volumes of cache mounts, and sets the workspace's mtimes. A stock daemon has
// no ledger of mtimes, so a tool that trusts them must find every file newer than the content of its cache. Only if
// the job's previous step was the last to use the cache is it enough to touch the files that have just arrived.
//
//go:embed stock.sh
var prologue string

// Stock is what a step needs on a stock daemon, which is a buildkitd without Ingot's additions.
type Stock struct {
	// Pipe is the id of the volume that holds the named pipe for the job's output.
	Pipe string
	// Services holds the address of each service that has started, by its name.
	Services map[string]netip.Addr
}

// EmptyVolume returns the content with which the volume of a cache mount starts on a stock daemon. Its folders are
// writable by all, as nothing there could give them to a step's user.
func EmptyVolume(spec *job.Spec) Chain {
	return Chain{spec: spec, state: emptyVolumeState()}
}

func emptyVolumeState() llb.State {
	return llb.Scratch().File(llb.Mkdir("/"+stepcall.VolumeData, 0o777).Mkdir("/"+stepcall.VolumeMeta, 0o777))
}

// stockOptions returns what a step needs only on a stock daemon. The paths below /dev are those that stock.sh uses.
func stockOptions(sandbox *job.Sandbox, settings Settings) []llb.RunOption {
	settingsSecret := llb.SecretID(stepcall.SettingsSecret + string(settings.Execution))
	pipeVolume := llb.AsPersistentCacheDir(settings.Stock.Pipe, llb.CacheMountShared)
	options := []llb.RunOption{
		llb.AddSecret("/dev/ingot-step", settingsSecret, llb.SecretFileOpt(0, 0, 0o444)),
		llb.AddMount("/dev/ingot", llb.Scratch(), llb.Tmpfs()),
		llb.AddMount(stepcall.PipeFolder, llb.Scratch(), pipeVolume),
	}

	if sandbox.NoNetwork {
		options = append(options, llb.Network(llb.NetModeNone))
	}
	services := settings.Stock.Services
	for _, name := range slices.Sorted(maps.Keys(services)) {
		options = append(options, llb.AddExtraHost(name, services[name].AsSlice()))
	}
	if len(services) > 0 {
		// With a host name, the container gets a new network namespace and not one from BuildKit's pool. The ARP table,
		// from which stock.sh determines whether the step has left the job's network, then starts empty.
		options = append(options, llb.Hostname("buildkitsandbox"))
	}

	// The step sees only a volume's data. stock.sh gets the whole volume as well, for the marker files.
	for i, cache := range sandbox.Caches {
		volume := llb.AsPersistentCacheDir(settings.Volumes[cache.Name], llb.CacheMountShared)
		options = append(options,
			llb.AddMount(cache.Path, emptyVolumeState(), volume, llb.SourcePath(stepcall.VolumeData)),
			llb.AddMount(fmt.Sprint("/dev/ingot-cache/", i), emptyVolumeState(), volume),
		)
	}
	return options
}
