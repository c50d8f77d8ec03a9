package pipeline

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/go-units"
)

const maxServices = 32

var hostName = regexp.MustCompile(`^[A-Za-z0-9]([\w.-]{0,61}[A-Za-z0-9])?$`)

var serviceShape = shape[Service]{name: "a service", fields: []field[Service]{
	{
		"image", imageSchema, "The image, whose ENTRYPOINT and CMD run.",
		func(d *decoder, n *node, s *Service) { s.Image = d.serviceImage(n) },
	},
	{
		"env", textByName, "Variables. It gets none of the job's.",
		func(d *decoder, n *node, s *Service) { s.Env = d.env(n, "env") },
	},
	{
		"command", texts, "Replaces the image's CMD.",
		func(d *decoder, n *node, s *Service) { s.Command = d.command(n, "command") },
	},
	{"ready", texts, "Runs inside the service until it passes, for up to 60 s.", func(d *decoder, n *node, s *Service) {
		if n.kind == listNode {
			s.Ready = d.command(n, "ready")
		} else {
			s.Ready = []string{"/bin/sh", "-c", d.script(n, "ready")}
		}
	}},
	{
		"privileged", boolean, "Lifts the sandbox, if the host consents.",
		func(d *decoder, n *node, s *Service) { s.Privileged = d.right(n, "privileged") },
	},
}}

func (d *decoder) serviceImage(n *node) Image {
	image := d.image(n)
	if image.Host {
		d.fail(n.pos, "a service needs a container image", "")
	}
	return image
}

// services returns them sorted by name.
func (d *decoder) services(n *node) []Service {
	var services []Service
	for _, p := range d.pairs(n, "services") {
		service := Service{Name: p.key.text, Pos: p.key.pos}
		if !hostName.MatchString(service.Name) || strings.EqualFold(service.Name, "localhost") {
			d.fail(p.key.pos, fmt.Sprintf("%q cannot be a service's name", label(service.Name)),
				"it is a host name, so use letters, digits and -")
		}
		switch p.value.kind {
		case nullNode:
			continue
		case mapNode:
			serviceShape.decode(d, p.value, &service)
			if p.value.get("image") == nil {
				d.fail(p.key.pos, fmt.Sprintf("service %q has no image", service.Name), "")
			}
		default:
			service.Image = d.serviceImage(p.value)
		}
		services = append(services, service)
		if len(services) == maxServices+1 {
			d.fail(p.key.pos, fmt.Sprintf("a job has at most %d services", maxServices), "")
		}
	}
	slices.SortFunc(services, func(a, b Service) int { return cmp.Compare(a.Name, b.Name) })
	return services
}

var resourcesShape = shape[Resources]{name: "resources", fields: []field[Resources]{
	{"cpu", scalar, "Cores, such as 2, 0.5 or 500m.", func(d *decoder, n *node, r *Resources) {
		const fewest, most = 10, 1_000_000
		text, ok := d.word(n, "cpu")
		number, isMilli := strings.CutSuffix(text, "m")
		amount, err := strconv.ParseFloat(number, 64)
		if !isMilli {
			amount *= 1000
		}
		if err == nil && amount >= fewest && amount <= most {
			r.MilliCPU = int64(amount)
		} else if ok {
			d.fail(n.pos, fmt.Sprintf("cpu cannot be %q", text),
				"give a number of cores from 0.01 to 1000, such as 2, 0.5 or 500m")
		}
	}},
	{"memory", scalar, "Such as 512M or 2G, in powers of 1024.", func(d *decoder, n *node, r *Resources) {
		const least = 6 * units.MiB
		text, ok := d.word(n, "memory")
		// The library knows 2G, 2GB and 2GiB, but not Kubernetes' 2Gi.
		if size, err := units.RAMInBytes(strings.TrimSuffix(text, "i")); err == nil && size >= least {
			r.Memory = size
		} else if ok {
			d.fail(n.pos, fmt.Sprintf("memory cannot be %q", text),
				"give a size of 6M or more with its unit, such as 512M or 2G")
		}
	}},
}}

var deviceName = regexp.MustCompile(`^[A-Za-z][\w.-]*/[A-Za-z][\w.-]*(=[\w.:*-]+)?$`)

func (d *decoder) devices(n *node) []string {
	var devices []string
	for _, device := range d.words(n, "a device") {
		if !deviceName.MatchString(device.Value) {
			d.fail(device.Pos, fmt.Sprintf("%q is not the name of a CDI device", device.Value),
				"write VENDOR/CLASS=NAME, such as nvidia.com/gpu=all")
		}
		devices = append(devices, device.Value)
	}
	return devices
}
