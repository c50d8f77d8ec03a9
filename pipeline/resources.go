package pipeline

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"

	"github.com/docker/go-units"
)

const (
	minMilliCPU = 10
	maxMilliCPU = 1_000_000
	minMemory   = 6 * units.MiB
)

// resourceKeys lists the keys of a job's `resources`.
var resourceKeys = keyTable[Resources]{what: "resources", keys: []keyEntry[Resources]{
	{
		name:   "cpu",
		schema: scalarSchema,
		doc:    "Cores, such as 2, 0.5 or 500m.",
		decode: func(d *decoder, value *node, resources *Resources) {
			resources.MilliCPU = d.decodeMilliCPU(value)
		},
	},
	{
		name:   "memory",
		schema: scalarSchema,
		doc:    "Such as 512M or 2G, in powers of 1024.",
		decode: func(d *decoder, value *node, resources *Resources) {
			resources.Memory = d.decodeMemory(value)
		},
	},
}}

// decodeMilliCPU reads a number of cores, and returns it in thousandths.
func (d *decoder) decodeMilliCPU(value *node) int64 {
	text, ok := d.decodeNonBlank(value, "cpu")
	if !ok {
		return 0
	}
	number, isMilli := strings.CutSuffix(text, "m")
	amount, err := strconv.ParseFloat(number, 64)
	if !isMilli {
		amount *= 1000
	}

	// In this form the test is false for NaN too.
	inRange := amount >= minMilliCPU && amount <= maxMilliCPU
	if err != nil || !inRange {
		d.fail(value.pos, fmt.Sprintf("cpu cannot be %q", text),
			"give a number of cores from 0.01 to 1000, such as 2, 0.5 or 500m")
		return 0
	}
	return int64(amount)
}

// decodeMemory reads a size, and returns it in bytes.
func (d *decoder) decodeMemory(value *node) int64 {
	text, ok := d.decodeNonBlank(value, "memory")
	if !ok {
		return 0
	}
	// The library knows 2G, 2GB and 2GiB, but not Kubernetes' 2Gi.
	size, err := units.RAMInBytes(strings.TrimSuffix(text, "i"))
	if err != nil || size < minMemory {
		d.fail(value.pos, fmt.Sprintf("memory cannot be %q", text),
			"give a size of 6M or more with its unit, such as 512M or 2G")
		return 0
	}
	return size
}

// deviceNamePattern matches VENDOR/CLASS=NAME, as the Container Device Interface names devices.
var deviceNamePattern = regexp.MustCompile(`^[A-Za-z][\w.-]*/[A-Za-z][\w.-]*(=[\w.:*-]+)?$`)

func (d *decoder) decodeDevices(value *node) []string {
	var devices []string
	for _, device := range d.decodeNonBlankList(value, "a device") {
		if !deviceNamePattern.MatchString(device.Value) {
			d.fail(device.Pos, fmt.Sprintf("%q is not the name of a CDI device", device.Value),
				"write VENDOR/CLASS=NAME, such as nvidia.com/gpu=all")
		}
		devices = append(devices, device.Value)
	}
	return devices
}
