package translate

import (
	"bytes"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/moby/buildkit/client/llb"
	"github.com/moby/buildkit/solver/pb"
	"github.com/opencontainers/go-digest"
	"google.golang.org/protobuf/encoding/protojson"
	"gopkg.in/yaml.v3"

	"github.com/ingot-ci/ingot/internal/store/archive"
	"github.com/ingot-ci/ingot/job"
)

var update = flag.Bool("update", false, "rewrite the files in testdata")

// goldenCases maps the name of a file in testdata to the function that makes its content. The files hold each op's
// digest, so a change to one of them means that BuildKit no longer finds what it has cached for such a step.
var goldenCases = map[string]func(t *testing.T) string{
	"plain": func(t *testing.T) string {
		spec := &job.Spec{
			Name:    "test",
			Sandbox: job.Sandbox{Platform: "linux/amd64"},
			Steps:   []job.Step{{Name: "unit", Image: fakeDigest("a"), Run: "make test", Workdir: "/workspace"}},
		}
		return dumpChain(t, Start(spec).Run(&spec.Steps[0], Settings{Execution: "first"}))
	},
	"full": func(t *testing.T) string {
		spec := fullSpec()
		return dumpChain(t, Start(spec).Run(&spec.Steps[0], fullSettings()))
	},
	"service": func(t *testing.T) string {
		spec := fullSpec()
		return dumpChain(t, Service(spec, &spec.Steps[0].Services[0]))
	},
	"stock": func(t *testing.T) string {
		spec := fullSpec()
		spec.Sandbox.NoNetwork = true
		settings := fullSettings()
		settings.Stock = sampleStock()
		return dumpChain(t, Start(spec).Run(&spec.Steps[0], settings))
	},
	"images": func(t *testing.T) string {
		spec := &job.Spec{
			Name:    "release",
			Sandbox: job.Sandbox{Platform: "linux/amd64"},
			Steps: []job.Step{
				{Name: "compile", Image: fakeDigest("a"), Run: "make"},
				{Name: "sign", Image: fakeDigest("b"), Run: "sign", User: "app", Secrets: []job.Secret{
					{Name: "KEY", File: "/key"},
				}},
				{Name: "upload", Image: fakeDigest("a"), Run: "upload"},
			},
		}
		chain := Start(spec).
			Run(&spec.Steps[0], Settings{Execution: "first"}).
			Run(&spec.Steps[1], Settings{Execution: "second", Unrepeatable: true}).
			Run(&spec.Steps[2], Settings{Execution: "third", Unrepeatable: true})
		return dumpChain(t, chain)
	},
	"build": func(t *testing.T) string {
		return dumpBuild(t, BuildSettings{Network: netip.MustParseAddr("240.0.0.7")})
	},
	"stock-build": func(t *testing.T) string {
		return dumpBuild(t, BuildSettings{Stock: sampleStock()})
	},
}

func TestGoldenLLB(t *testing.T) {
	for name, lowerCase := range goldenCases {
		t.Run(name, func(t *testing.T) {
			got := lowerCase(t)
			if diff := cmp.Diff(got, lowerCase(t)); diff != "" {
				t.Fatalf("two translations differ:\n%s", diff)
			}

			path := filepath.Join("testdata", name+".golden")
			if *update {
				if err := os.WriteFile(path, []byte(got), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			want, err := os.ReadFile(path)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(string(want), got); diff != "" {
				t.Errorf("the LLB has changed; if it should, run `go test ./translate -update`:\n%s", diff)
			}
		})
	}
}

// fakeDigest returns a digest that a reader can tell from others: one hexadecimal digit, repeated.
func fakeDigest(digit string) digest.Digest {
	return digest.NewDigestFromEncoded(digest.SHA256, strings.Repeat(digit, 64))
}

// fullSpec returns a job whose one step uses all that reaches LLB.
func fullSpec() *job.Spec {
	return &job.Spec{
		Name: "test",
		Sandbox: job.Sandbox{
			Platform: "linux/arm64",
			Caches: []job.Cache{
				{Name: "go", Path: "/home/app/.cache/go"},
				{Name: "modules", Path: "/workspace/node_modules"},
			},
			Privileged: true,
			SSH:        true,
			Devices:    []string{"nvidia.com/gpu=0"},
			MilliCPU:   1500,
			Memory:     1 << 30,
		},
		Steps: []job.Step{{
			Name:      "unit",
			Source:    "source",
			History:   "history",
			GitIndex:  "index",
			Folders:   "folders",
			Artifacts: []job.Handover{{Job: "build", Archive: fakeDigest("6")}},
			Services:  []job.Service{{Name: "db", Image: fakeDigest("d")}},
			Image:     fakeDigest("a"),
			Run:       "print('hello')",
			Shell:     []string{"python3", "-c"},
			Env:       map[string]string{"CI": "true", "FORMAT": "%s", "PATH": "/usr/bin"},
			Secrets:   []job.Secret{{Name: "TOKEN", Env: "API_TOKEN"}, {Name: "KEY", File: "/run/key"}},
			Workdir:   "/workspace/app",
			User:      "app",
		}},
	}
}

func fullSettings() Settings {
	return Settings{
		Execution:    "first",
		Unrepeatable: true,
		Archives: map[digest.Digest]archive.Files{
			"source":  {Base: fakeDigest("1"), Removed: []string{"old.txt"}, Patch: fakeDigest("2")},
			"folders": {Base: fakeDigest("3")},
			"history": {Base: fakeDigest("4")},
			"index":   {Base: fakeDigest("5")},
		},
		Volumes: map[string]string{"go": "volume-go", "modules": "volume-modules"},
	}
}

func sampleStock() *Stock {
	return &Stock{
		Pipe: "volume-pipe",
		Services: map[string]netip.Addr{
			"db":    netip.MustParseAddr("10.10.0.2"),
			"redis": netip.MustParseAddr("10.10.0.3"),
		},
	}
}

// dumpBuild returns the options and the inputs of a request to the Dockerfile frontend.
func dumpBuild(t *testing.T, settings BuildSettings) string {
	build := &job.Build{
		Dockerfile: []byte("FROM alpine AS app\nRUN --mount=type=cache,target=/cache make\n"),
		Context:    "app",
		Ignore:     []string{"*.log"},
		Target:     "app",
		Args:       map[string]string{"VERSION": "1"},
		Platforms:  []string{"linux/amd64", "linux/arm64"},
		Bases:      []job.Base{{Name: "alpine", Platform: "linux/amd64", Image: fakeDigest("a")}},
	}
	spec := &job.Spec{
		Name:    "image",
		Sandbox: job.Sandbox{Platform: "linux/amd64", NoNetwork: true, MilliCPU: 500, Memory: 1 << 20},
		Steps:   []job.Step{{Source: "source", Build: build}},
	}
	settings.Generation = "generation"
	settings.MountPrefix = "prefix"
	settings.Now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	request := Start(spec).AddFiles(&spec.Steps[0], fullSettings()).Build(build, settings)

	var out strings.Builder
	for _, name := range slices.Sorted(maps.Keys(request.Options)) {
		fmt.Fprintf(&out, "option %s = %s\n", name, request.Options[name])
	}
	for _, name := range slices.Sorted(maps.Keys(request.Inputs)) {
		definition, err := request.Inputs[name].Marshal(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		fmt.Fprintf(&out, "\ninput %s\n%s", name, dumpDefinition(t, definition))
	}
	return out.String()
}

func dumpChain(t *testing.T, chain Chain) string {
	definition, err := chain.Marshal(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return dumpDefinition(t, definition)
}

// dumpDefinition returns each op and its metadata as YAML, under its digest. Ops refer to their inputs by number.
func dumpDefinition(t *testing.T, definition *llb.Definition) string {
	numbers := map[string]string{}
	var out bytes.Buffer
	for i, data := range definition.Def {
		var op pb.Op
		if err := op.UnmarshalVT(data); err != nil {
			t.Fatal(err)
		}
		opDigest := digest.FromBytes(data)
		numbers[opDigest.String()] = fmt.Sprint("op ", i)
		for _, input := range op.Inputs {
			input.Digest = numbers[input.Digest]
		}
		if exec := op.GetExec(); exec != nil {
			for i, arg := range exec.Meta.Args {
				exec.Meta.Args[i] = scriptNames.Replace(arg)
			}
		}
		// The capabilities follow from the op, and would only lengthen the files.
		metadata := definition.Metadata[opDigest].ToPB()
		metadata.Caps = nil

		fmt.Fprintf(&out, "--- # op %d, %s\n", i, opDigest)
		writeYAML(t, &out, protojson.Format(&op), protojson.Format(metadata))
	}
	return out.String()
}

// scriptNames puts the name of each embedded script in the place of its text. The op's digest still covers the text.
var scriptNames = strings.NewReplacer(wrapper, "<wrapper.sh>", prologue, "<stock.sh>")

// writeYAML merges JSON objects, whose layout protojson varies on purpose, and writes them with sorted keys.
func writeYAML(t *testing.T, out *bytes.Buffer, objects ...string) {
	fields := map[string]any{}
	for _, object := range objects {
		if err := json.Unmarshal([]byte(object), &fields); err != nil {
			t.Fatal(err)
		}
	}
	encoder := yaml.NewEncoder(out)
	encoder.SetIndent(2)
	if err := encoder.Encode(fields); err != nil {
		t.Fatal(err)
	}
}
