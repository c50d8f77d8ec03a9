package hosts

import (
	"cmp"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/ingot-ci/ingot/internal/home"
)

// Choose returns the hosts for a command, with their addresses checked and their defaults filled in. Each of the
// names is that of a host in the configuration, or an address. Without names, Choose returns all configured hosts,
// or else this machine. A tlsDir that is not empty overrides each host's folder of certificates.
func Choose(ingotHome home.Home, config home.Config, names []string, tlsDir string) ([]home.Host, error) {
	var chosen []home.Host
	switch {
	case len(names) > 0:
		chosen = lookUp(config, names)
	case len(config.Hosts) > 0:
		chosen = slices.Clone(config.Hosts)
	case runtime.GOOS == "linux":
		chosen = lookUp(config, []string{Local})
	default:
		chosen = lookUp(config, []string{"docker://"})
	}

	defaultTLSDir := filepath.Join(filepath.Dir(ingotHome.ConfigFile), "tls")
	for i := range chosen {
		host := &chosen[i]
		host.TLS = cmp.Or(tlsDir, ingotHome.Locate(host.TLS), defaultTLSDir)
		if host.Address == Local {
			host.Slots = cmp.Or(host.Slots, config.Parallel)
			host.Capabilities = slices.Concat(host.Capabilities, config.Capabilities)
			continue
		}
		if _, err := parseAddress(host.Address, host.TLS); err != nil {
			return nil, err
		}
	}
	return chosen, nil
}

// lookUp returns the host for each name or address, without duplicates. It treats an unknown name as an address.
func lookUp(config home.Config, names []string) []home.Host {
	var hosts []home.Host
	for _, name := range names {
		host := home.Host{Name: name, Address: name}
		for _, configured := range config.Hosts {
			if configured.Name == name || configured.Address == name {
				host = configured
				break
			}
		}
		if !slices.ContainsFunc(hosts, func(other home.Host) bool { return other.Name == host.Name }) {
			hosts = append(hosts, host)
		}
	}
	return hosts
}

// OnlyLocal reports whether all jobs run on the home's own daemon.
func OnlyLocal(list []home.Host) bool {
	return len(list) == 0 || (len(list) == 1 && list[0].Address == Local)
}
