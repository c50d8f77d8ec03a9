package engine

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/engine/hosts"
	"github.com/ingot-ci/ingot/images"
	"github.com/ingot-ci/ingot/images/dockerfile"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/pipeline"
)

// CheckHost returns what the jobs ask for that this machine does not give.
// What other hosts have shows only when a job has to execute.
func CheckHost(jobs []*pipeline.Job, config home.Config, chosen []home.Host, sshAgent string) pipeline.Problems {
	var problems pipeline.Problems
	refuse := func(pos *pipeline.Position, message, fix string) {
		if pos != nil {
			problems = append(problems, pipeline.Problem{Pos: *pos, Message: message, Fix: fix})
		}
	}
	capabilities := slices.Concat([]string{runtime.GOOS, runtime.GOARCH}, config.Capabilities)
	for _, host := range chosen {
		capabilities = append(capabilities, host.Capabilities...)
	}
	slices.Sort(capabilities)
	capabilities = slices.Compact(capabilities)
	for _, j := range jobs {
		if j.Skip != "" {
			continue
		}
		privileged := []*pipeline.Position{j.Privileged}
		for _, service := range j.Services {
			privileged = append(privileged, service.Privileged)
		}
		for _, pos := range privileged {
			if !config.AllowPrivileged {
				refuse(pos, "a privileged container can take over this machine, which has not consented",
					"if you trust this pipeline, pass --allow-privileged, or set allow-privileged in config.yml")
			}
		}
		if sshAgent == "" {
			refuse(j.SSH, "there is no SSH agent to forward",
				"start one with `eval $(ssh-agent)`, which sets SSH_AUTH_SOCK")
		}
		refuse(j.IDTokens, "id-tokens come from a server, and this run has none", "")
		for _, used := range imagesOf(j) {
			if used.Host {
				refuse(&used.Pos, hostImageRefusal, "run the pipeline with --server")
			}
		}
		for _, wanted := range j.RunsOn {
			if hosts.OnlyLocal(chosen) &&
				!slices.Contains(capabilities, wanted.Value) && !hosts.IsDevice(wanted.Value) {
				refuse(&wanted.Pos, fmt.Sprintf("this machine lacks the capability %q; it has %s", wanted.Value,
					strings.Join(capabilities, ", ")),
					"if it does have it, list it under capabilities in config.yml, or in INGOT_CAPABILITIES")
			}
		}
	}
	return problems
}

// TaggedImages returns the references that a lock has to pin, each with the
// first place that names it, and what is wrong with the jobs' Dockerfiles. It
// reads no image, and leaves out those that wait for a value.
func TaggedImages(
	ctx context.Context,
	jobs []*pipeline.Job,
	tree *source.Tree,
) (map[images.Ref]pipeline.Position, pipeline.Problems) {
	var mu sync.Mutex
	refs := map[images.Ref]pipeline.Position{}
	seen := map[string]bool{}
	add := func(name string, pos pipeline.Position) {
		mu.Lock()
		defer mu.Unlock()
		if !seen[name] {
			seen[name] = true
			if ref, err := images.ParseRef(name); err == nil && ref.Digest() == "" && refs[ref].Line == 0 {
				refs[ref] = pos
			}
		}
	}
	var problems pipeline.Problems
	for _, j := range jobs {
		if j.Skip != "" {
			continue
		}
		for _, used := range imagesOf(j) {
			add(used.Ref, used.Pos)
		}
		build := buildOf(j)
		if build == nil || build.Dockerfile.Value == "" || build.Context == "" {
			continue
		}
		found, err := readRecipe(ctx, tree, build)
		if err == nil {
			_, err = dockerfile.Bases(ctx, newBuild(build, found, images.HostPlatform()),
				func(_ context.Context, name, platform string) (digest.Digest, []byte, error) {
					add(name, build.Dockerfile.Pos)
					return "", fmt.Appendf(nil, `{"os": "linux", "architecture": %q}`,
						strings.Split(platform, "/")[1]), nil
				})
			// An argument that is not known yet may be what it lacks.
			if j.Deferred {
				continue
			}
		}
		if err != nil {
			message := err.Error()
			if !fault.IsMistake(err) {
				message = build.Dockerfile.Value + ": " + message
			}
			problems = append(problems, pipeline.Problem{
				Pos:     build.Dockerfile.Pos,
				Message: message,
				Fix:     fault.Fix(err),
			})
		}
	}
	return refs, problems
}
