package home

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"gopkg.in/yaml.v3"
)

// Host is a build host, as config.yml lists it.
type Host struct {
	// Name defaults to Address.
	Name, Address string
	// TLS is the folder of the client's certificate, or empty for the default.
	TLS          string
	Capabilities []string
	// Slots is how many jobs the host runs at a time, or 0 to let the host decide.
	Slots int
}

// decodeHosts reads a list of hosts, or a single host.
func decodeHosts(c *Config, node *yaml.Node) error {
	items := node.Content
	if node.Kind != yaml.SequenceNode {
		items = []*yaml.Node{node}
	}

	for _, item := range items {
		host, err := decodeHost(item)
		if err != nil {
			return fmt.Errorf("line %d: %w", item.Line, err)
		}
		if slices.ContainsFunc(c.Hosts, func(other Host) bool { return other.Name == host.Name }) {
			return fmt.Errorf("line %d: %s is listed twice", item.Line, host.Name)
		}
		c.Hosts = append(c.Hosts, host)
	}
	return nil
}

// decodeHost reads an address, or a mapping of a host's fields.
func decodeHost(node *yaml.Node) (Host, error) {
	var host Host
	var fields map[string]yaml.Node
	isAddress := node.Decode(&host.Address) == nil
	if !isAddress && node.Decode(&fields) != nil {
		return Host{}, errors.New("a host is an address, or a mapping that has each key once")
	}

	for _, key := range slices.Sorted(maps.Keys(fields)) {
		value := fields[key]
		if err := host.decodeField(key, &value); err != nil {
			return Host{}, fmt.Errorf("%s: %w", key, err)
		}
	}
	if host.Address == "" {
		return Host{}, errors.New("a host needs an address")
	}
	host.Name = cmp.Or(host.Name, host.Address)
	return host, nil
}

func (h *Host) decodeField(key string, value *yaml.Node) error {
	var err error
	switch key {
	case "name":
		err = value.Decode(&h.Name)
	case "address":
		err = value.Decode(&h.Address)
	case "tls":
		err = value.Decode(&h.TLS)
	case "capabilities":
		h.Capabilities, err = decodeWords(value)
	case "slots":
		h.Slots, err = parseJobCount(value.Value)
	default:
		err = errors.New("choose from name, address, tls, capabilities, slots")
	}
	return err
}
