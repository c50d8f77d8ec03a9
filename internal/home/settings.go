package home

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"gopkg.in/yaml.v3"

	"github.com/ingot-ci/ingot/job"
	"github.com/ingot-ci/ingot/pipeline"
)

// setting is one key of config.yml.
type setting struct {
	key string
	// variable overrules the key. It is empty for a key that only the file can set.
	variable string
	// parse reads the text of the variable, and also the file's value unless there is a decode.
	parse func(c *Config, text string) error
	// decode reads a value that the file spells differently from the variable, such as a list.
	decode func(c *Config, node *yaml.Node) error
}

// settings holds all keys, in the order in which messages list them.
var settings = []setting{
	{key: "version", parse: parseVersion},
	{key: "parallel", variable: "INGOT_PARALLEL", parse: parseParallel},
	scalar("disk-budget", "INGOT_DISK_BUDGET", ParseSize, func(c *Config) *int64 { return &c.DiskBudget }),
	{key: "mirrors", variable: "INGOT_MIRRORS", parse: parseMirrors, decode: decodeMirrors},
	scalar("host-loopback", "INGOT_HOST_LOOPBACK", parseSwitch, func(c *Config) *bool { return &c.HostLoopback }),
	scalar("allow-privileged", "INGOT_ALLOW_PRIVILEGED", parseSwitch,
		func(c *Config) *bool { return &c.AllowPrivileged }),
	{key: "capabilities", variable: "INGOT_CAPABILITIES", parse: parseCapabilities, decode: decodeCapabilities},
	{key: "downloads", variable: "INGOT_DOWNLOADS", parse: parseDownloads, decode: decodeDownloads},
	{key: "hosts", decode: decodeHosts},
	scalar("host-timeout", "INGOT_HOST_TIMEOUT", parseDuration,
		func(c *Config) *time.Duration { return &c.HostTimeout }),
	scalar("shared-cache", "INGOT_SHARED_CACHE", parseLocation, func(c *Config) *string { return &c.SharedCache }),
	scalar("shared-cache-timeout", "INGOT_SHARED_CACHE_TIMEOUT", parseDuration,
		func(c *Config) *time.Duration { return &c.SharedCacheTimeout }),
	scalar("evidence-retention", "INGOT_EVIDENCE_RETENTION", ParseLongDuration,
		func(c *Config) *time.Duration { return &c.EvidenceRetention }),
	scalar("sign-key", "INGOT_SIGN_KEY", parseLocation, func(c *Config) *string { return &c.SignKey }),
	{key: "trust-keys", variable: "INGOT_TRUST_KEYS", parse: parseTrustKeys, decode: decodeTrustKeys},
}

// scalar returns a setting that the file and the variable spell alike, and that sets one field.
func scalar[T any](key, variable string, parse func(string) (T, error), field func(*Config) *T) setting {
	set := func(c *Config, text string) error {
		value, err := parse(text)
		if err != nil {
			return err
		}
		*field(c) = value
		return nil
	}
	return setting{key: key, variable: variable, parse: set}
}

// read takes the setting from its value in the file.
func (s setting) read(c *Config, node *yaml.Node) error {
	if s.decode != nil {
		return s.decode(c, node)
	}
	return s.parse(c, node.Value)
}

// IsSetting reports whether a variable overrules a key of config.yml.
func IsSetting(variable string) bool {
	return variable != "" && slices.ContainsFunc(settings, func(s setting) bool { return s.variable == variable })
}

func parseVersion(_ *Config, text string) error {
	if text != "1" {
		return fmt.Errorf("version %s needs a newer ingot", text)
	}
	return nil
}

func parseParallel(c *Config, text string) error {
	parallel, err := parseJobCount(text)
	if err != nil {
		return err
	}
	c.Parallel = parallel
	c.ParallelSet = true
	return nil
}

// parseMirrors reads REGISTRY=MIRROR entries with commas between them. A registry may have several entries.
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

func decodeMirrors(c *Config, node *yaml.Node) error {
	var mirrors map[string]oneOrMore
	if err := node.Decode(&mirrors); err != nil {
		return errors.New("list each registry once with its mirrors, as in `docker.io: [mirror.example.com]`")
	}
	c.Mirrors = map[string][]string{}
	for registry, list := range mirrors {
		c.Mirrors[registry] = list
	}
	return nil
}

func parseCapabilities(c *Config, text string) error {
	c.Capabilities = splitWords(text)
	return nil
}

func decodeCapabilities(c *Config, node *yaml.Node) error {
	capabilities, err := decodeWords(node)
	if err != nil {
		return err
	}
	c.Capabilities = capabilities
	return nil
}

func parseDownloads(c *Config, text string) error {
	c.Downloads = nil
	for _, word := range splitWords(text) {
		glob, err := pipeline.ParseHostGlob(word)
		if err != nil {
			return err
		}
		c.Downloads = append(c.Downloads, job.HostGlob(glob))
	}
	return nil
}

func decodeDownloads(c *Config, node *yaml.Node) error {
	globs, err := decodeWords(node)
	if err != nil {
		return err
	}
	return parseDownloads(c, strings.Join(globs, " "))
}

// parseTrustKeys reads files that are separated as in PATH.
func parseTrustKeys(c *Config, text string) error {
	c.TrustKeys = filepath.SplitList(text)
	return nil
}

func decodeTrustKeys(c *Config, node *yaml.Node) error {
	var files oneOrMore
	if err := node.Decode(&files); err != nil {
		return errors.New("write a file, or a list of files")
	}
	c.TrustKeys = files
	return nil
}
