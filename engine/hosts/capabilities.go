package hosts

import (
	"slices"
	"strings"

	"github.com/containerd/platforms"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// Requirements is what a job requires of its host.
type Requirements struct {
	// Job is the job's name, for messages.
	Job          string
	Capabilities []string
	// Platform is empty for a job that only builds an image.
	Platform string
	// Devices holds CDI names. A name that ends in "=*" stands for any device of its kind.
	Devices    []string
	Services   bool
	NoNetwork  bool
	Privileged bool
	// Shell is true if the job opens a shell instead of running its steps. It is false for the shell of --debug.
	Shell bool
}

// IsDevice reports whether a capability is a kind of device, such as nvidia.com/gpu. Only a daemon can detect those.
func IsDevice(capability string) bool {
	return strings.Contains(capability, "/")
}

// allCapabilities returns, in order, what a job's runs-on can ask of the host: its native system and architecture,
// what this machine's and the host's own configuration declare, and its kinds of device.
func (h *Host) allCapabilities() []string {
	native := h.Platforms[0]
	all := slices.Concat([]string{native.OS, native.Architecture}, h.Capabilities, h.Declared)
	for _, device := range h.Devices {
		kind, _, _ := strings.Cut(device, "=")
		all = append(all, kind)
	}
	slices.Sort(all)
	return slices.Compact(all)
}

// missing returns what the host lacks to run a job, in words for the user.
func (h *Host) missing(required Requirements) []string {
	var missing []string
	for _, capability := range required.Capabilities {
		if !slices.Contains(h.Capabilities, capability) {
			missing = append(missing, capability)
		}
	}
	for _, device := range required.Devices {
		if !h.hasDevice(device) {
			missing = append(missing, "the device "+device)
		}
	}
	if required.Platform != "" && !slices.ContainsFunc(h.Platforms, canRun(required.Platform)) {
		missing = append(missing, "the platform "+required.Platform)
	}

	isStock := h.Client.Stock
	switch {
	case required.Services && !h.OwnPorts:
		missing = append(missing, "a bridge network, for services")
	case required.Services && required.NoNetwork && isStock:
		missing = append(missing, "ingot's daemon, for services with `network: none`")
	case required.Shell && isStock:
		missing = append(missing, "ingot's daemon, for a shell")
	case required.Privileged && h.Client.Remote && !isStock && !h.Client.Status.Privileged:
		missing = append(missing, "the setting allow-privileged")
	}
	return missing
}

// hasDevice reports whether the host has a device. It takes the name of one device, or that of a kind with or without
// "=*".
func (h *Host) hasDevice(wanted string) bool {
	kindPrefix := strings.TrimSuffix(wanted, "=*") + "="
	return slices.ContainsFunc(h.Devices, func(device string) bool {
		return device == wanted || strings.HasPrefix(device, kindPrefix)
	})
}

// canRun returns a function that reports whether a host's platform runs programs of the given one.
func canRun(platform string) func(offered ocispec.Platform) bool {
	wanted, _ := platforms.Parse(platform)
	return func(offered ocispec.Platform) bool { return platforms.Only(offered).Match(wanted) }
}
