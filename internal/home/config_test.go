package home

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/ingot-ci/ingot/job"
)

const sample = `version: 1
parallel: 3
disk-budget: 1.5 GiB
mirrors:
  docker.io: one.example.com
  quay.io: [a.example.com, b.example.com]
hosts:
  - local
  - {name: lab, address: 'ssh://lab', capabilities: [gpu, fast], slots: 2}
shared-cache: oci://r.example.com/c
trust-keys: ci.pub
evidence-retention: 30d
downloads: [DL.example.com., '*.example.org']
`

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
	windows := "\uFEFF" + strings.ReplaceAll(sample, "\n", "\r\n")
	quoted := strings.Replace(sample, "3", `"3"`, 1)
	for _, text := range []string{sample, windows, quoted} {
		got, err := parseConfig("config.yml", []byte(text))
		if err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q gives %+v, %v", text, got, err)
		}
	}
}

func TestAMistakeInTheConfigNamesItsFile(t *testing.T) {
	mistakes := []string{
		"parallel: 0",
		"disk-budget: 20",
		"disk-budget: 1,5GB",
		"version: 2",
		"mirrors: [a]",
		"parallel: 1\nparallel: 2",
		"- a",
		"parallel: 1\n---\nparallel: 2",
		"hosts: [a, a]",
		"hosts: [{name: a}]",
		"hosts: [{address: a, slot: 1}]",
		"hosts: [{address: a, slots: 0}]",
		"host-timeout: 5",
		"evidence-retention: 30",
		"shared-cache: [a]",
		"downloads: https://dl.example.com",
		"downloads: ['dl.example.com:443']",
		"downloads: {a: b}",
	}
	for _, text := range mistakes {
		_, err := parseConfig("config.yml", []byte(text))
		if err == nil || !strings.HasPrefix(err.Error(), "config.yml:") {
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
		config, err := parseConfig("config.yml", []byte(text))
		if err == nil && (config.Parallel < 1 || config.DiskBudget < 1) {
			t.Errorf("%+v is accepted", config)
		}
	})
}
