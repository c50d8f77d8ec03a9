package translate

import (
	"bytes"
	"maps"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/containerd/platforms"
	"github.com/moby/buildkit/client/llb"

	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
	"github.com/ingot-ci/ingot/translate/stepcall"
)

// BuildSettings is what an image build needs beyond its job's Spec.
type BuildSettings struct {
	// Generation sets the build's RUN instructions apart in BuildKit's cache: only builds of one generation share
	// layers. It becomes the name of an extra host, which is in the cache keys but not in the image.
	Generation string
	// Network is the token of the job's network. It is the zero address if the job has no network of its own.
	Network netip.Addr
	// MountPrefix goes before the ids of the Dockerfile's cache mounts.
	MountPrefix string
	// Stock is nil for Ingot's own daemon.
	Stock *Stock
	// Now becomes the mtime of the context's files, if the Dockerfile has a cache mount.
	Now time.Time
}

// Frontend is a request to BuildKit's Dockerfile frontend.
type Frontend struct {
	Options map[string]string
	Inputs  map[string]llb.State
}

// Build returns the request that builds an image from the chain's workspace.
func (c Chain) Build(build *job.Build, settings BuildSettings) Frontend {
	return Frontend{
		Options: frontendOptions(&c.spec.Sandbox, build, settings),
		Inputs: map[string]llb.State{
			"context":    c.buildContext(build, settings.Now),
			"dockerfile": llb.Scratch().File(llb.Mkfile("Dockerfile", 0o644, build.Dockerfile)),
		},
	}
}

func frontendOptions(sandbox *job.Sandbox, build *job.Build, settings BuildSettings) map[string]string {
	options := map[string]string{
		"platform":                          strings.Join(build.Platforms, ","),
		"target":                            build.Target,
		"add-hosts":                         extraHosts(settings),
		"build-arg:SOURCE_DATE_EPOCH":       strconv.FormatInt(archive.Epoch.Unix(), 10),
		"build-arg:BUILDKIT_CACHE_MOUNT_NS": settings.MountPrefix,
	}
	if settings.Stock != nil && sandbox.NoNetwork {
		options["force-network-mode"] = "none"
	}
	for name, value := range build.Args {
		options["build-arg:"+name] = value
	}
	// A named context replaces each image that the Dockerfile uses with its pinned copy in the store.
	for _, base := range build.Bases {
		options["context:"+base.Name+"::"+base.Platform] = "oci-layout://" + stepcall.Store + "@" + base.Image.String()
	}

	limits := resourceLimits(sandbox)
	if limits.Memory > 0 {
		options["memory"] = strconv.FormatInt(limits.Memory, 10)
		options["memswap"] = strconv.FormatInt(limits.MemorySwap, 10)
	}
	if limits.CPUQuota > 0 {
		options["cpuperiod"] = strconv.FormatUint(limits.CPUPeriod, 10)
		options["cpuquota"] = strconv.FormatInt(limits.CPUQuota, 10)
	}
	return options
}

// extraHosts returns a build's additions to /etc/hosts. The first carries the generation as its name and the
// network's token as its address. On a stock daemon, the job's services follow.
func extraHosts(settings BuildSettings) string {
	token := settings.Network
	if !token.IsValid() {
		token = stepcall.NetworkTokens.Addr()
	}
	hosts := []string{settings.Generation + "=" + token.String()}
	if settings.Stock != nil {
		for _, name := range slices.Sorted(maps.Keys(settings.Stock.Services)) {
			hosts = append(hosts, name+"="+settings.Stock.Services[name].String())
		}
	}
	return strings.Join(hosts, ",")
}

// buildContext returns a filesystem that holds only the build's context, owned by root.
func (c Chain) buildContext(build *job.Build, now time.Time) llb.State {
	copyOptions := &llb.CopyInfo{
		CopyDirContentsOnly: true,
		ExcludePatterns:     build.Ignore,
		ChownOpt:            new(llb.WithUIDGID(0, 0).(llb.ChownOpt)),
	}
	// Source files have one fixed old mtime, with which an edited file would not outdate what a cache mount holds.
	if bytes.Contains(build.Dockerfile, []byte("type=cache")) {
		copyOptions.CreatedTime = &now
	}

	folder := path.Join(pipeline.Workspace, build.Context)
	workspace := c.state
	if build.Context != "." {
		workspace = workspace.File(llb.Mkdir(folder, 0o755, llb.WithParents(true)))
	}
	files := llb.Scratch().File(llb.Copy(workspace, folder, "/", copyOptions))

	// The frontend marshals an input for the host's platform, unless the input has a default of its own.
	platform, _ := platforms.Parse(c.spec.Sandbox.Platform)
	return files.SetMarshalDefaults(llb.Platform(platform))
}
