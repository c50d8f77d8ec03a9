package home

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"gopkg.in/yaml.v3"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/project/yamlfile"
	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

const day = 24 * time.Hour

// Config is the user's settings.
type Config struct {
	// Parallel is how many jobs of one run execute at a time.
	Parallel int
	// ParallelSet is false for the default.
	ParallelSet bool
	// DiskBudget bounds the store and BuildKit's state together, in bytes.
	DiskBudget int64
	// Mirrors maps a registry to the places that are asked before it.
	Mirrors map[string][]string
	// HostLoopback lets steps reach the host's loopback.
	HostLoopback    bool
	AllowPrivileged bool
	// Capabilities is what the host has for `runs-on`, beyond its system and architecture.
	Capabilities []string
	// Downloads holds the hosts that only serve downloads, beside those that a pipeline lists.
	Downloads []job.HostGlob
	Hosts     []Host
	// HostTimeout is how long one of them may stay silent.
	HostTimeout time.Duration
	// SharedCache is an address, or empty. SharedCacheTimeout is how long it may stay silent.
	SharedCache        string
	SharedCacheTimeout time.Duration
	// SignKey and TrustKeys are files.
	SignKey   string
	TrustKeys []string
	// EvidenceRetention is how long the home keeps the evidence of a run.
	EvidenceRetention time.Duration
}

// setting is one key of config.yml, which a variable can override.
type setting struct {
	key, variable string
	parse         func(c *Config, text string) error
	// decode is nil where the file holds the same text as the variable.
	decode func(c *Config, n *yaml.Node) error
}

var settings = []setting{
	{key: "version", parse: func(_ *Config, text string) error {
		if text != "1" {
			return fmt.Errorf("version %s needs a newer ingot", text)
		}
		return nil
	}},
	{key: "parallel", variable: "INGOT_PARALLEL", parse: func(c *Config, text string) (err error) {
		c.Parallel, err = strconv.Atoi(text)
		if err != nil || c.Parallel < 1 {
			return fmt.Errorf("%q is not a number of jobs from 1 up", text)
		}
		c.ParallelSet = true
		return nil
	}},
	{key: "disk-budget", variable: "INGOT_DISK_BUDGET", parse: func(c *Config, text string) (err error) {
		c.DiskBudget, err = ParseSize(text)
		return err
	}},
	{key: "mirrors", variable: "INGOT_MIRRORS", parse: parseMirrors, decode: decodeMirrors},
	{
		key:      "host-loopback",
		variable: "INGOT_HOST_LOOPBACK",
		parse:    func(c *Config, text string) error { return parseSwitch(text, &c.HostLoopback) },
	},
	{
		key:      "allow-privileged",
		variable: "INGOT_ALLOW_PRIVILEGED",
		parse:    func(c *Config, text string) error { return parseSwitch(text, &c.AllowPrivileged) },
	},
	{
		key: "capabilities", variable: "INGOT_CAPABILITIES",
		parse: func(c *Config, text string) error {
			c.Capabilities = words(text)
			return nil
		},
		decode: func(c *Config, n *yaml.Node) (err error) {
			c.Capabilities, err = decodeWords(n)
			return err
		},
	},
	{key: "downloads", variable: "INGOT_DOWNLOADS", parse: parseDownloads, decode: decodeDownloads},
	{key: "hosts", decode: decodeHosts},
	{
		key:      "host-timeout",
		variable: "INGOT_HOST_TIMEOUT",
		parse:    func(c *Config, text string) error { return parseDuration(text, &c.HostTimeout) },
	},
	{
		key:      "shared-cache",
		variable: "INGOT_SHARED_CACHE",
		parse:    func(c *Config, text string) error { return parseText(text, &c.SharedCache) },
	},
	{
		key:      "shared-cache-timeout",
		variable: "INGOT_SHARED_CACHE_TIMEOUT",
		parse:    func(c *Config, text string) error { return parseDuration(text, &c.SharedCacheTimeout) },
	},
	{key: "evidence-retention", variable: "INGOT_EVIDENCE_RETENTION", parse: parseRetention},
	{
		key:      "sign-key",
		variable: "INGOT_SIGN_KEY",
		parse:    func(c *Config, text string) error { return parseText(text, &c.SignKey) },
	},
	{
		key: "trust-keys", variable: "INGOT_TRUST_KEYS",
		parse: func(c *Config, text string) error {
			c.TrustKeys = filepath.SplitList(text)
			return nil
		},
		decode: func(c *Config, n *yaml.Node) error {
			if n.Decode((*oneOrMore)(&c.TrustKeys)) != nil {
				return errors.New("write a file, or a list of files")
			}
			return nil
		},
	},
}

func parseDuration(text string, into *time.Duration) (err error) {
	*into, err = time.ParseDuration(text)
	if err != nil || *into <= 0 {
		return fmt.Errorf("%q is not a duration such as 10s", text)
	}
	return nil
}

func parseRetention(c *Config, text string) (err error) {
	c.EvidenceRetention, err = ParseLongDuration(text)
	return err
}

// ParseLongDuration also takes a number of days.
func ParseLongDuration(text string) (duration time.Duration, err error) {
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil &&
		days > 0 && strings.HasSuffix(text, "d") {
		return time.Duration(days) * day, nil
	} else if parseDuration(text, &duration) != nil {
		return 0, fmt.Errorf("%q is not a duration such as 400d or 72h", text)
	}
	return duration, nil
}

// IsSetting reports whether a variable overrides a key of config.yml.
func IsSetting(variable string) bool {
	return variable != "" && slices.ContainsFunc(settings, func(s setting) bool { return s.variable == variable })
}

func parseText(text string, into *string) error {
	// An error would quote the file's name.
	*into = text
	if text == "" || strings.Contains(text, "-----BEGIN") {
		return errors.New("it takes one path or address, and never a key itself")
	}
	return nil
}

func parseSwitch(text string, into *bool) (err error) {
	*into, err = strconv.ParseBool(text)
	if err != nil {
		return fmt.Errorf("%q is neither true nor false", text)
	}
	return nil
}

// ParseSize reads a size such as 20GB or 512MiB. The unit is required.
func ParseSize(text string) (int64, error) {
	size, err := humanize.ParseBigBytes(text)
	if err != nil ||
		!size.IsInt64() || size.Sign() <= 0 || strings.Contains(text, ",") || strings.Trim(text, "0123456789. ") == "" {
		return 0, fmt.Errorf("%q is not a size with a unit, such as 20GB or 1.5GiB", text)
	}
	return size.Int64(), nil
}

func parseDownloads(c *Config, text string) error {
	c.Downloads = nil
	for _, word := range words(text) {
		glob, err := pipeline.ParseHostGlob(word)
		if err != nil {
			return err
		}
		c.Downloads = append(c.Downloads, job.HostGlob(glob))
	}
	return nil
}

func decodeDownloads(c *Config, n *yaml.Node) error {
	globs, err := decodeWords(n)
	if err != nil {
		return err
	}
	return parseDownloads(c, strings.Join(globs, " "))
}

func parseMirrors(c *Config, text string) error {
	c.Mirrors = map[string][]string{}
	for entry := range strings.SplitSeq(text, ",") {
		registry, mirror, _ := strings.Cut(strings.TrimSpace(entry), "=")
		if registry == "" || mirror == "" {
			return fmt.Errorf("%q is not REGISTRY=MIRROR", entry)
		}
		c.Mirrors[registry] = append(c.Mirrors[registry], mirror)
	}
	return nil
}

// oneOrMore is a list that may be written as its only item.
type oneOrMore []string

func (l *oneOrMore) UnmarshalYAML(n *yaml.Node) error {
	if n.Kind == yaml.ScalarNode {
		*l = []string{n.Value}
		return nil
	}
	return n.Decode((*[]string)(l))
}

func decodeMirrors(c *Config, n *yaml.Node) error {
	var mirrors map[string]oneOrMore
	if err := n.Decode(&mirrors); err != nil {
		return errors.New("list each registry once with its mirrors, as in `docker.io: [mirror.example.com]`")
	}
	c.Mirrors = map[string][]string{}
	for registry, list := range mirrors {
		c.Mirrors[registry] = list
	}
	return nil
}

// Config reads config.yml, which may be absent, and then the INGOT_ variables.
func (h Home) Config() (Config, error) {
	data, err := os.ReadFile(h.ConfigFile)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Config{}, fault.WithFix(err, "make the file readable, or set INGOT_HOME to a folder of your own")
	}
	config, err := parseConfig(h.ConfigFile, data)
	if err != nil {
		return config, fault.Mistake(err, "")
	}
	config.SignKey = h.Locate(config.SignKey)
	if !strings.Contains(config.SharedCache, "://") {
		config.SharedCache = h.Locate(config.SharedCache)
	}
	for i, path := range config.TrustKeys {
		config.TrustKeys[i] = h.Locate(path)
	}
	for _, s := range settings {
		if text := os.Getenv(s.variable); text != "" {
			if err := s.parse(&config, text); err != nil {
				return config, fault.Mistake(fmt.Errorf("%s: %w", s.variable, err), "")
			}
		}
	}
	return config, nil
}

func parseConfig(file string, data []byte) (Config, error) {
	// Jobs often wait for the network, so a small machine still runs four.
	config := Config{
		Parallel:           max(4, runtime.NumCPU()),
		DiskBudget:         20 * humanize.GByte,
		HostTimeout:        30 * time.Second,
		SharedCacheTimeout: 10 * time.Second,
		EvidenceRetention:  730 * day,
	}
	var values map[string]yaml.Node
	if err := yamlfile.Decode(file, data, &values); err != nil && !errors.Is(err, io.EOF) {
		return config, err
	}
	var problems []error
	var known []string
	for _, s := range settings {
		n, set := values[s.key]
		delete(values, s.key)
		known = append(known, s.key)
		var err error
		switch {
		case !set || n.ShortTag() == "!!null":
		case s.decode != nil:
			err = s.decode(&config, &n)
		default:
			err = s.parse(&config, n.Value)
		}
		if err != nil {
			problems = append(problems, fmt.Errorf("%s:%d:%d: %s: %w", file, n.Line, n.Column, s.key, err))
		}
	}
	for key, n := range values {
		problems = append(problems,
			fmt.Errorf("%s:%d: unknown setting %q; choose from %s", file, n.Line, key, strings.Join(known, ", ")))
	}
	return config, errors.Join(problems...)
}
