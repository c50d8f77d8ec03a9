package job

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"time"
)

// Host is a machine outside a job that a step has connected to. It is the name that the step asked for, in lower
// case, or an IP address if the step used no name.
type Host string

// UnknownHost stands for a connection whose other end has no known name. It also stands for a connection that a step
// may have made on a build host that cannot observe connections.
const UnknownHost Host = "?"

// HostGlob matches hosts. Its * stands for any text, dots included.
type HostGlob string

// AnyHost matches every Host, and is the only glob that matches UnknownHost.
const AnyHost HostGlob = "*"

// Matches reports whether the glob stands for a host.
func (g HostGlob) Matches(host Host) bool {
	if host == UnknownHost {
		return g == AnyHost
	}
	matches, _ := path.Match(string(g), string(host))
	return matches
}

// DownloadAge is how long an execution that has downloaded something is reused, unless the pipeline gives an age.
const DownloadAge = 24 * time.Hour

// Downloads lists the hosts that only serve downloads. Connecting to such a host is no side effect, and so does not
// keep a step from being reused.
type Downloads struct {
	// Hosts comes from the pipeline, and SiteHosts from the settings of the home or server.
	Hosts     []HostGlob `json:"hosts,omitempty"`
	SiteHosts []HostGlob `json:"site_hosts,omitempty"`
	// MaxAge is how long an execution that has reached one of the hosts is reused. Zero sets no limit.
	MaxAge time.Duration `json:"max_age_ns,omitempty"`
}

// Unlisted returns the reached hosts that no glob matches, and that may therefore do more than serve downloads.
func (d Downloads) Unlisted(reached []Host) []Host {
	var unlisted []Host
	for _, host := range reached {
		matches := func(glob HostGlob) bool { return glob.Matches(host) }
		if !slices.ContainsFunc(d.Hosts, matches) && !slices.ContainsFunc(d.SiteHosts, matches) {
			unlisted = append(unlisted, host)
		}
	}
	return unlisted
}

// Outside names the connections that keep a job's result from being reused.
type Outside struct {
	// Steps holds the names of the steps that made the connections.
	Steps []string `json:"steps"`
	Hosts []Host   `json:"hosts"`
	// Allow is a line of YAML that would let the job be reused if it were added to the job.
	Allow string `json:"allow"`
}

// Outside returns the connections that keep a result of the job from being reused, or nil. It returns nil for a job
// that always runs, as such a job is not reused in any case.
func (s *Spec) Outside(result *Result) *Outside {
	if s.AlwaysRunning() != nil {
		return nil
	}

	var outside Outside
	var listed []HostGlob
	stepCount := min(len(result.Steps), len(s.Steps))
	for i := range stepCount {
		step := &s.Steps[i]
		unlisted := step.Downloads.Unlisted(result.Steps[i].Reached)
		if len(unlisted) == 0 {
			continue
		}
		outside.Steps = append(outside.Steps, step.Name)
		outside.Hosts = append(outside.Hosts, unlisted...)
		listed = step.Downloads.Hosts
	}
	if len(outside.Hosts) == 0 {
		return nil
	}

	slices.Sort(outside.Hosts)
	outside.Hosts = slices.Compact(outside.Hosts)
	outside.Allow = allowingLine(listed, outside.Hosts)
	return &outside
}

// allowingLine returns the line of YAML that makes the connections to the given hosts count as downloads. The line
// repeats the globs that are listed already, because a job's `downloads` replaces the list in `defaults`.
func allowingLine(listed []HostGlob, hosts []Host) string {
	// `downloads` can list neither an unknown host nor an IPv6 address. `reuse` allows every connection.
	isUnlistable := func(host Host) bool { return host == UnknownHost || strings.Contains(string(host), ":") }
	if slices.ContainsFunc(hosts, isUnlistable) {
		return "reuse: 24h"
	}

	var items []string
	for _, glob := range listed {
		item := string(glob)
		// Without quotes, YAML would take a leading * for an alias.
		if strings.HasPrefix(item, "*") {
			item = `"` + item + `"`
		}
		items = append(items, item)
	}
	for _, host := range hosts {
		items = append(items, string(host))
	}
	return "downloads: [" + strings.Join(items, ", ") + "]"
}

// Cause says which step connected to which hosts, as a clause for a message.
func (o *Outside) Cause() string {
	who := fmt.Sprintf("step %q", o.Steps[0])
	if others := len(o.Steps) - 1; others > 0 {
		who += fmt.Sprintf(" and %d more", others)
	}
	var names []string
	for _, host := range o.Hosts {
		if host != UnknownHost {
			names = append(names, string(host))
		}
	}
	if len(names) == 0 {
		return who + " may have connected to the outside, and Ingot cannot tell to which host"
	}
	if len(names) < len(o.Hosts) {
		names = append(names, "a host that Ingot cannot name")
	}
	return who + " connected to " + strings.Join(names, ", ")
}

// Fix tells the user how the pipeline can allow the connections.
func (o *Outside) Fix() string {
	return "if it only downloads, add `" + o.Allow + "` to the job"
}
