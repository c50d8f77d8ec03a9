package home

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"gopkg.in/yaml.v3"
)

// Host is a machine that runs jobs.
type Host struct {
	// Name defaults to Address.
	Name, Address string
	// TLS is the folder of the client's certificate, or empty for the default.
	TLS          string
	Capabilities []string
	// Slots is how many jobs it runs at a time, or 0 for what the host says.
	Slots int
}

func words(text string) []string { return strings.Fields(strings.ReplaceAll(text, ",", " ")) }

func decodeWords(n *yaml.Node) ([]string, error) {
	var list oneOrMore
	if n.Decode(&list) != nil {
		return nil, errors.New("write a list of words")
	}
	return words(strings.Join(list, " ")), nil
}

func decodeHosts(c *Config, n *yaml.Node) error {
	items := n.Content
	if n.Kind != yaml.SequenceNode {
		items = []*yaml.Node{n}
	}
	for _, item := range items {
		host, err := decodeHost(item)
		if host.Name == "" {
			host.Name = host.Address
		}
		if err == nil && slices.ContainsFunc(c.Hosts, func(other Host) bool { return other.Name == host.Name }) {
			err = fmt.Errorf("%s is listed twice", host.Name)
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", item.Line, err)
		}
		c.Hosts = append(c.Hosts, host)
	}
	return nil
}

func decodeHost(n *yaml.Node) (host Host, err error) {
	var fields map[string]yaml.Node
	if n.Decode(&host.Address) != nil && n.Decode(&fields) != nil {
		return host, errors.New("a host is an address, or a mapping that has each key once")
	}
	for _, key := range slices.Sorted(maps.Keys(fields)) {
		switch value := fields[key]; key {
		case "name":
			err = value.Decode(&host.Name)
		case "address":
			err = value.Decode(&host.Address)
		case "tls":
			err = value.Decode(&host.TLS)
		case "capabilities":
			host.Capabilities, err = decodeWords(&value)
		case "slots":
			host.Slots, err = strconv.Atoi(value.Value)
			if err != nil || host.Slots < 1 {
				err = fmt.Errorf("%q is not a number of jobs from 1 up", value.Value)
			}
		default:
			err = errors.New("choose from name, address, tls, capabilities, slots")
		}
		if err != nil {
			return host, fmt.Errorf("%s: %w", key, err)
		}
	}
	if host.Address == "" {
		err = errors.New("a host needs an address")
	}
	return host, err
}
