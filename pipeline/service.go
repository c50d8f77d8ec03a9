package pipeline

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const maxServices = 32

var hostNamePattern = regexp.MustCompile(`^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$`)

// serviceKeys lists the keys of the long form of a service.
var serviceKeys = keyTable[Service]{what: "a service", keys: []keyEntry[Service]{
	{
		name:   "image",
		schema: imageSchema,
		doc:    "The image, whose ENTRYPOINT and CMD run.",
		decode: func(d *decoder, value *node, service *Service) {
			service.Image = d.decodeServiceImage(value)
		},
	},
	{
		name:   "env",
		schema: scalarMapSchema,
		doc:    "Variables. It gets none of the job's.",
		decode: func(d *decoder, value *node, service *Service) {
			service.Env = d.decodeVariables(value, "env")
		},
	},
	{
		name:   "command",
		schema: scalarListSchema,
		doc:    "Replaces the image's CMD.",
		decode: func(d *decoder, value *node, service *Service) {
			service.Command = d.decodeCommand(value, "command")
		},
	},
	{
		name:   "ready",
		schema: scalarListSchema,
		doc:    "Runs inside the service until it passes, for up to 60 s.",
		decode: func(d *decoder, value *node, service *Service) {
			service.Ready = d.decodeReadyCheck(value)
		},
	},
	{
		name:   "privileged",
		schema: booleanSchema,
		doc:    "Runs without the sandbox's restrictions. The host must allow this with allow-privileged.",
		decode: func(d *decoder, value *node, service *Service) {
			service.Privileged = d.decodePermission(value, "privileged")
		},
	},
}}

// decodeServices returns a job's services sorted by name. A null removes an inherited service.
func (d *decoder) decodeServices(mapping *node) []Service {
	var services []Service
	for _, pair := range d.decodePairs(mapping, "services") {
		name := pair.key.text
		if !hostNamePattern.MatchString(name) || strings.EqualFold(name, "localhost") {
			d.fail(pair.key.pos, fmt.Sprintf("%q cannot be a service's name", shorten(name)),
				"it is a host name, so use letters, digits and -")
		}
		if pair.value.kind == nullNode {
			continue
		}

		services = append(services, d.decodeService(pair))
		if len(services) == maxServices+1 {
			d.fail(pair.key.pos, fmt.Sprintf("a job has at most %d services", maxServices), "")
		}
	}
	slices.SortFunc(services, func(a, b Service) int { return cmp.Compare(a.Name, b.Name) })
	return services
}

// decodeService reads a name with an image, or with a mapping of serviceKeys.
func (d *decoder) decodeService(pair keyValue) Service {
	service := Service{Name: pair.key.text, Pos: pair.key.pos}
	if pair.value.kind != mapNode {
		service.Image = d.decodeServiceImage(pair.value)
		return service
	}

	serviceKeys.decode(d, pair.value, &service)
	if pair.value.get("image") == nil {
		d.fail(pair.key.pos, fmt.Sprintf("service %q has no image", service.Name), "")
	}
	return service
}

func (d *decoder) decodeServiceImage(value *node) Image {
	image := d.decodeImage(value)
	if image.Host {
		d.fail(value.pos, "a service needs a container image", "")
	}
	return image
}

// decodeReadyCheck reads a list as a program with its arguments, and text as a script for the shell.
func (d *decoder) decodeReadyCheck(value *node) []string {
	if value.kind == listNode {
		return d.decodeCommand(value, "ready")
	}
	return []string{"/bin/sh", "-c", d.decodeScript(value, "ready")}
}
