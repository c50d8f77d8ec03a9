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
	// Generation sets the build's RUN steps apart in BuildKit's cache. It becomes
	// the name of an extra host, which is in their keys but not in the image.
	Generation string
	// Network is the token of the job's network, if it has one.
	Network netip.Addr
	// MountPrefix goes before the ids of the Dockerfile's cache mounts.
	MountPrefix string
	// Stock is nil for Ingot's own daemon.
	Stock *Stock
	Now   time.Time
}

// Frontend is a request to BuildKit's Dockerfile frontend.
type Frontend struct {
	Options map[string]string
	Inputs  map[string]llb.State
}

// Build returns the request that builds an image from the chain's workspace.
func (c Chain) Build(build *job.Build, settings BuildSettings) Frontend {
	if !settings.Network.IsValid() {
		settings.Network = stepcall.NetworkTokens.Addr()
	}
	options := map[string]string{
		"platform":                          strings.Join(build.Platforms, ","),
		"add-hosts":                         settings.Generation + "=" + settings.Network.String(),
		"build-arg:SOURCE_DATE_EPOCH":       strconv.FormatInt(archive.Epoch.Unix(), 10),
		"build-arg:BUILDKIT_CACHE_MOUNT_NS": settings.MountPrefix,
		"target":                            build.Target,
	}
	if settings.Stock != nil {
		for _, name := range slices.Sorted(maps.Keys(settings.Stock.Services)) {
			options["add-hosts"] += "," + name + "=" + settings.Stock.Services[name].String()
		}
		if c.spec.Sandbox.NoNetwork {
			options["force-network-mode"] = "none"
		}
	}
	for name, value := range build.Args {
		options["build-arg:"+name] = value
	}
	for _, base := range build.Bases {
		options["context:"+base.Name+"::"+base.Platform] = "oci-layout://" + stepcall.Store + "@" + base.Image.String()
	}
	if limits := limitsOf(&c.spec.Sandbox); limits.Memory > 0 {
		options["memory"] = strconv.FormatInt(limits.Memory, 10)
		options["memswap"] = strconv.FormatInt(limits.MemorySwap, 10)
	}
	if limits := limitsOf(&c.spec.Sandbox); limits.CPUQuota > 0 {
		options["cpuperiod"] = strconv.FormatUint(limits.CPUPeriod, 10)
		options["cpuquota"] = strconv.FormatInt(limits.CPUQuota, 10)
	}

	files := &llb.CopyInfo{
		CopyDirContentsOnly: true,
		ExcludePatterns:     build.Ignore,
		ChownOpt:            new(llb.WithUIDGID(0, 0).(llb.ChownOpt)),
	}
	// With their fixed old mtime, changed files would not outdate what is in such a cache.
	if bytes.Contains(build.Dockerfile, []byte("type=cache")) {
		files.CreatedTime = &settings.Now
	}
	folder := path.Join(pipeline.Workspace, build.Context)
	workspace := c.state
	if build.Context != "." {
		workspace = workspace.File(llb.Mkdir(folder, 0o755, llb.WithParents(true)))
	}
	// The frontend marshals its inputs for the host, unless they say otherwise.
	platform, _ := platforms.Parse(c.spec.Sandbox.Platform)
	return Frontend{Options: options, Inputs: map[string]llb.State{
		"context": llb.Scratch().
			File(llb.Copy(workspace, folder, "/", files)).SetMarshalDefaults(llb.Platform(platform)),
		"dockerfile": llb.Scratch().File(llb.Mkfile("Dockerfile", 0o644, build.Dockerfile)),
	}}
}
