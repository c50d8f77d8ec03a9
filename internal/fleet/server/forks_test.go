package server

import (
	"fmt"
	"io"
	"log"
	"net/http/httptest"
	"runtime"
	"slices"

	"connectrpc.com/connect"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/ingot-ci/ingot/cache"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/fleet/server/queue"
	"github.com/ingot-ci/ingot/internal/fleet/servertest"
	"github.com/ingot-ci/ingot/job"
)

// forkedOrigin returns a repository whose forks have a pool, and a commit that has some jobs.
func (f *fixture) forkedOrigin(jobs string) (o *origin, head string) {
	o = f.start().origin().connect(api.Repository{})
	call(f, f.admin, api.PutPool, api.Pool{Name: "forks", Scopes: []string{"fork"}})
	o.commit("README", "a")
	o.git("switch", "--quiet", "--detach")
	return o, o.commit("ingot.yml", "jobs: "+jobs)
}

// approvedPull returns the run of a fork's pull request. Each number has a fork of its own.
func (o *origin) approvedPull(number int, action, head string) string {
	o.Helper()
	o.number = number
	run := o.pull(action, head, 100+number)
	call(o.fixture, o.admin, api.Decide, decision(run))
	return run
}

var _ = addWithGit("AForkReadsNoEntryOfAnother", func(f *fixture) {
	o, head := f.forkedOrigin("{test: {run: x}}")
	agent := f.hostAgent("forks", "apart")
	o.approvedPull(7, "opened", head)
	first := f.take(agent, "test")
	blob, err := first.Upload(f.ctx, []byte("a cache mount"))
	must(f, err)
	data := fmt.Appendf(nil, `{"config": {"digest": %q}}`, blob.Digest)
	var tags []string
	for _, kind := range []string{"step", "mount"} {
		tag := fmt.Sprintf("ingot-v1-fork-%s-%s-%s", first.Task.Fork, kind, blob.Digest.Encoded())
		call(f, first.Client, api.PutEntry, api.CacheEntry{Tag: tag, Data: data})
		tags = append(tags, tag)
	}
	must(f, first.End(f.ctx, job.Passed))
	// Earlier releases gave the entries of all forks such a name, and a database may still have them.
	common := "ingot-v1-fork-mount-" + blob.Digest.Encoded()
	must(f, f.server.db.Cache().PutEntry(f.ctx, "shop", common, data))

	o.approvedPull(8, "opened", head)
	other := f.take(agent, "test")
	if other.Task.Scope != "fork" || other.Task.Namespace().Name() == first.Task.Namespace().Name() {
		f.Fatalf("the namespaces are %v and %v", first.Task.Namespace(), other.Task.Namespace())
	}
	_, err = other.Upload(f.ctx, []byte("a cache mount"))
	must(f, err)
	for _, tag := range append(slices.Clone(tags), common) {
		entry := api.CacheEntry{Tag: tag, Data: data}
		f.requireRefusal(errOf(api.GetEntry.Call(f.ctx, other.Client, entry)), connect.CodePermissionDenied, "scope")
		f.requireRefusal(errOf(api.PutEntry.Call(f.ctx, other.Client, entry)), connect.CodePermissionDenied, "scope")
	}
	must(f, other.End(f.ctx, job.Passed))

	o.approvedPull(7, "synchronize", o.commit("other", "b"))
	again := f.take(agent, "test")
	for _, tag := range tags {
		f.requireEqual(string(call(f, again.Client, api.GetEntry, api.CacheEntry{Tag: tag}).Data), string(data))
	}
})

var _ = addWithGit("AForkGetsNoResultOrNoteOfAnother", func(f *fixture) {
	// A job that runs on the host has no result to reuse.
	image := f.serveImage()
	o, head := f.forkedOrigin(fmt.Sprintf("{test: {run: x, image: '%s', inputs: README}}", image))
	agent := f.agent("forks", "apart")
	whyItRan := func(run string) string {
		f.Helper()
		var why []string
		must(f, errOf(servertest.Follow(f.ctx, f.admin, run, func(event api.Event) bool {
			if event.Outcome != nil {
				why = event.Outcome.Why
			}
			return false
		})))
		return fmt.Sprint(why)
	}
	run := o.approvedPull(7, "opened", head)
	lease := f.take(agent, "test")
	must(f, lease.End(f.ctx, job.Passed))
	firstReason := whyItRan(run)
	f.requireEnd(o.approvedPull(7, "synchronize", o.commit("other", "b")), job.Passed, "test=cached")

	// The scope that all forks had in common in earlier releases holds the same result.
	key := lease.Task.Spec.Key()
	own := queue.ResultEntry(lease.Task.Namespace(), key)
	stored, err := f.server.db.Cache().Entries(f.ctx, "shop", own)
	must(f, err)
	common := fmt.Sprint("result.v1 ", cache.Fork, " ", key)
	must(f, f.server.db.Cache().PutEntry(f.ctx, "shop", common, stored[own]))
	run = o.approvedPull(8, "opened", head)
	f.pass(agent, "test")
	f.requireEnd(run, job.Passed, "test=passed")
	f.requireEqual(whyItRan(run), firstReason)
})

var _ = addWithGit("AForkNeitherBlocksNorOvertakesAnother", func(f *fixture) {
	o, head := f.forkedOrigin("{build: {run: x}, preview: {run: y, needs: build, concurrency: site}}")
	one := f.hostAgent("forks", "one")
	two := f.hostAgent("forks", "two")
	older := o.approvedPull(7, "opened", head)
	slow := f.take(one, "build")
	newer := o.approvedPull(8, "opened", head)
	f.pass(two, "build")
	holder := f.take(two, "preview")
	must(f, slow.End(f.ctx, job.Passed))
	f.pass(one, "preview")
	f.requireEnd(older, job.Passed, "preview=passed")
	must(f, holder.End(f.ctx, job.Passed))
	f.requireEnd(newer, job.Passed, "preview=passed")
})

// serveImage returns the name of an image that anyone may pull.
func (f *fixture) serveImage() string {
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	f.Cleanup(server.Close)
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH})
	must(f, err)
	ref, err := name.ParseReference(server.Listener.Addr().String() + "/base:1")
	must(f, err)
	must(f, remote.Write(ref, image))
	return ref.String()
}
