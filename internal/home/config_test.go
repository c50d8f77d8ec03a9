package home

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/job"
)

const sample = "version: 1\nparallel: 3\ndisk-budget: 1.5 GiB\nmirrors:\n  docker.io: one.example.com\n  quay.io: [a.example.com, b.example.com]\n" +
	"hosts:\n  - local\n  - {name: lab, address: 'ssh://lab', capabilities: [gpu, fast], slots: 2}\nshared-cache: oci://r.example.com/c\ntrust-keys: ci.pub\nevidence-retention: 30d\n" +
	"downloads: [DL.example.com., '*.example.org']\n"

func TestParseConfig(t *testing.T) {
	want := Config{
		Parallel:    3,
		ParallelSet: true,
		DiskBudget:  3 << 29,
		Mirrors: map[string][]string{
			"docker.io": {"one.example.com"},
			"quay.io":   {"a.example.com", "b.example.com"},
		},
		Hosts: []Host{
			{Name: "local", Address: "local"},
			{Name: "lab", Address: "ssh://lab", Capabilities: []string{"gpu", "fast"}, Slots: 2},
		},
		HostTimeout:        30 * time.Second,
		SharedCache:        "oci://r.example.com/c",
		SharedCacheTimeout: 10 * time.Second,
		TrustKeys:          []string{"ci.pub"},
		EvidenceRetention:  30 * day,
		Downloads:          []job.HostGlob{"dl.example.com", "*.example.org"},
	}
	for _, text := range []string{
		sample, "\uFEFF" + strings.ReplaceAll(sample, "\n", "\r\n"), strings.Replace(sample, "3", `"3"`, 1),
	} {
		if got, err := parseConfig("config.yml", []byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"parallel: 0", "disk-budget: 20", "disk-budget: 1,5GB", "version: 2", "mirrors: [a]",
		"parallel: 1\nparallel: 2", "- a", "parallel: 1\n---\nparallel: 2",
		"hosts: [a, a]", "hosts: [{name: a}]", "hosts: [{address: a, slot: 1}]", "hosts: [{address: a, slots: 0}]",
		"host-timeout: 5", "evidence-retention: 30", "shared-cache: [a]",
		"downloads: https://dl.example.com", "downloads: ['dl.example.com:443']", "downloads: {a: b}"} {
		if _, err := parseConfig("config.yml", []byte(text)); err == nil ||
			!strings.HasPrefix(err.Error(), "config.yml:") {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func TestVariablesBeatTheFile(t *testing.T) {
	t.Setenv("INGOT_MIRRORS", "docker.io=a.example.com, docker.io=b.example.com")
	config, err := At(t.TempDir()).Config()
	if err != nil || len(config.Mirrors["docker.io"]) != 2 {
		t.Errorf("got %+v, %v", config, err)
	}
}

func FuzzParseConfig(f *testing.F) {
	f.Add(sample)
	f.Fuzz(func(t *testing.T, text string) {
		if config, err := parseConfig("config.yml", []byte(text)); err == nil &&
			(config.Parallel < 1 || config.DiskBudget < 1) {
			t.Errorf("%+v is accepted", config)
		}
	})
}
