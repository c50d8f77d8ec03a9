package home

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"gopkg.in/yaml.v3"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/project/yamlfile"
	"github.com/ingot-ci/ingot/job"
)

// Config is the user's settings.
type Config struct {
	// Parallel is how many jobs of one run execute at a time.
	Parallel int
	// ParallelSet is false if Parallel is only the default.
	ParallelSet bool
	// DiskBudget bounds the store and BuildKit's state together, in bytes.
	DiskBudget int64
	// Mirrors maps a registry to the registries that are asked before it.
	Mirrors map[string][]string
	// HostLoopback lets steps reach the host's loopback.
	HostLoopback    bool
	AllowPrivileged bool
	// Capabilities is what this machine offers to `runs-on`, beyond its system and architecture.
	Capabilities []string
	// Downloads holds the hosts that only serve downloads, in addition to those that a pipeline lists.
	Downloads []job.HostGlob
	// Hosts holds the build hosts.
	Hosts []Host
	// HostTimeout is how long a build host may stay silent.
	HostTimeout time.Duration
	// SharedCache is the address of the shared cache, or empty.
	SharedCache string
	// SharedCacheTimeout is how long the shared cache may stay silent.
	SharedCacheTimeout time.Duration
	// SignKey is the file of a private key, and TrustKeys holds files of public keys.
	SignKey   string
	TrustKeys []string
	// EvidenceRetention is how long the home keeps the evidence of a run.
	EvidenceRetention time.Duration
}

func defaultConfig() Config {
	// Jobs often wait for the network, so even a small machine runs this many.
	const minParallel = 4
	return Config{
		Parallel:           max(minParallel, runtime.NumCPU()),
		DiskBudget:         20 * humanize.GByte,
		HostTimeout:        30 * time.Second,
		SharedCacheTimeout: 10 * time.Second,
		EvidenceRetention:  730 * day,
	}
}

// Config reads config.yml, which may be absent, and then the INGOT_ variables, which overrule the file.
func (h Home) Config() (Config, error) {
	data, err := os.ReadFile(h.ConfigFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Config{}, fault.WithFix(err, "make the file readable, or set INGOT_HOME to a folder of your own")
	}
	config, err := parseConfig(h.ConfigFile, data)
	if err != nil {
		return config, fault.Mistake(err, "")
	}

	// A path in the file starts at the file's folder, and a path in a variable at the working directory.
	config.SignKey = h.Locate(config.SignKey)
	if !strings.Contains(config.SharedCache, "://") {
		config.SharedCache = h.Locate(config.SharedCache)
	}
	for i, path := range config.TrustKeys {
		config.TrustKeys[i] = h.Locate(path)
	}

	for _, s := range settings {
		text := os.Getenv(s.variable)
		if text == "" {
			continue
		}
		if err := s.parse(&config, text); err != nil {
			return config, fault.Mistake(fmt.Errorf("%s: %w", s.variable, err), "")
		}
	}
	return config, nil
}

// parseConfig reads the content of the named config.yml. Its error has a line for each mistake.
func parseConfig(file string, data []byte) (Config, error) {
	config := defaultConfig()
	var values map[string]yaml.Node
	if err := yamlfile.Decode(file, data, &values); err != nil && !errors.Is(err, io.EOF) {
		return config, err
	}

	var problems []error
	var known []string
	for _, s := range settings {
		known = append(known, s.key)
		node, isSet := values[s.key]
		if !isSet || node.ShortTag() == "!!null" {
			continue
		}
		if err := s.read(&config, &node); err != nil {
			problems = append(problems, fmt.Errorf("%s:%d:%d: %s: %w", file, node.Line, node.Column, s.key, err))
		}
	}
	for key, node := range values {
		if !slices.Contains(known, key) {
			const format = "%s:%d: unknown setting %q; choose from %s"
			problems = append(problems, fmt.Errorf(format, file, node.Line, key, strings.Join(known, ", ")))
		}
	}
	return config, errors.Join(problems...)
}
