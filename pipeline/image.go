package pipeline

import (
	"fmt"
	"path"
	"slices"

	"github.com/containerd/platforms"
	"github.com/distribution/reference"

	// The reference package accepts only digests whose hash is linked in.
	_ "crypto/sha256"
)

var imageSchema = scalarOr("built-image")

// builtImageKeys lists the keys of `image: {job: NAME}`.
var builtImageKeys = keyTable[Image]{what: "an image", keys: []keyEntry[Image]{
	{
		name:   "job",
		schema: scalarSchema,
		doc:    "The job that builds the image. It becomes a need.",
		decode: func(d *decoder, value *node, image *Image) {
			image.Job = d.decodeImageBuilder(value)
		},
	},
}}

// decodeImage reads a reference, `host`, or {job: NAME}.
func (d *decoder) decodeImage(value *node) Image {
	image := Image{Pos: value.pos}
	if value.kind == mapNode {
		builtImageKeys.decode(d, value, &image)
		isEmpty := len(value.pairs) == 0 || (len(value.pairs) == 1 && value.pairs[0].value.kind == nullNode)
		if isEmpty {
			d.fail(value.pos, "this image names no job", "write {job: NAME}")
		}
		return image
	}

	done := d.watchImageChoice()
	defer done()
	text, ok := d.decodeNonBlank(value, "image")
	if !ok {
		return image
	}
	if text == "host" {
		image.Host = true
		return image
	}
	if _, err := reference.ParseDockerRef(text); err != nil {
		d.fail(value.pos, fmt.Sprintf("%q is not an image reference", text),
			"write NAME:TAG or NAME@sha256:DIGEST, with the name in lower case")
		return image
	}
	image.Ref = text
	return image
}

// decodeImageBuilder returns the name of the instance that builds an image, and adds the instance to the needs of the
// job that is being decoded.
func (d *decoder) decodeImageBuilder(value *node) string {
	restore := d.restrict("the job of an image", loadPass)
	defer restore()

	name, _ := d.decodeNonBlank(value, "a job's name")
	instances := d.findInstances(name, value.pos)
	if len(instances) == 0 {
		return ""
	}
	builder := instances[0]
	if len(instances) > 1 {
		d.fail(value.pos, fmt.Sprintf("%s builds one image for each instance", name),
			fmt.Sprintf("name one, as in %q", builder.name))
		return ""
	}
	if builder.body.get("build") == nil {
		d.fail(value.pos, fmt.Sprintf("job %q builds no image", name), "give it a `build:`")
		return ""
	}

	isNeeded := slices.ContainsFunc(d.needs, func(need Need) bool { return need.Job == builder.name })
	if !isNeeded {
		// Clip makes append copy the list, which the jobs of one stage share.
		d.needs = append(slices.Clip(d.needs), Need{Job: builder.name, Pos: value.pos})
	}
	return builder.name
}

// watchImageChoice surrounds the decoding of a value that decides which images a job uses. If the value reads a
// parameter or anything of the run before done is called, the plan becomes OpenEnded.
func (d *decoder) watchImageChoice() (done func()) {
	before := d.externalReads
	return func() {
		if d.externalReads > before {
			d.openEnded = true
		}
	}
}

// decodePlatform returns a platform in its normal form, so that linux/aarch64 becomes linux/arm64.
func (d *decoder) decodePlatform(value *node) string {
	text, ok := d.decodeNonBlank(value, "platform")
	if !ok {
		return ""
	}
	platform, err := platforms.Parse(text)
	// The library would fill in a missing half from this machine.
	hasBothHalves := path.Dir(text) != "."
	if err != nil || platform.OS != "linux" || !hasBothHalves {
		d.fail(value.pos, fmt.Sprintf("%q is not a Linux platform", text),
			"write linux/ARCH, such as linux/amd64 or linux/arm64")
		return ""
	}
	return platforms.Format(platforms.Normalize(platform))
}
