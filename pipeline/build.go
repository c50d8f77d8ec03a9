package pipeline

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/distribution/reference"
)

// buildKeys lists the keys of a job's `build`. The first four decide which images the build uses.
var buildKeys = keyTable[Build]{what: "a build", keys: []keyEntry[Build]{
	{
		name:   "dockerfile",
		schema: scalarSchema,
		doc:    "Its path from the project's root. Default: Dockerfile in the context.",
		decode: func(d *decoder, value *node, build *Build) {
			done := d.watchImageChoice()
			defer done()
			build.Dockerfile = Text{Value: d.decodeSourcePath(value, "dockerfile"), Pos: value.pos}
		},
	},
	{
		name:   "context",
		schema: scalarSchema,
		doc:    "The folder that COPY reads. Default: the project's root.",
		decode: func(d *decoder, value *node, build *Build) {
			done := d.watchImageChoice()
			defer done()
			build.Context = d.decodeSourcePath(value, "context")
		},
	},
	{
		name:   "target",
		schema: scalarSchema,
		doc:    "The stage to build. Default: the last.",
		decode: func(d *decoder, value *node, build *Build) {
			done := d.watchImageChoice()
			defer done()
			build.Target, _ = d.decodeNonBlank(value, "target")
		},
	},
	{
		name:   "args",
		schema: scalarMapSchema,
		doc:    "Values for ARG.",
		decode: func(d *decoder, value *node, build *Build) {
			done := d.watchImageChoice()
			defer done()
			build.Args = withoutUnset(d.decodeVariables(value, "args"))
		},
	},
	{
		name:   "platforms",
		schema: scalarListSchema,
		doc:    "The platforms to build for. Default: the job's.",
		decode: func(d *decoder, value *node, build *Build) {
			build.Platforms = d.decodePlatforms(value)
		},
	},
	{
		name:   "push",
		schema: anyOf(scalarListSchema, schemaRef("push")),
		doc:    "Where the image goes. A local run pushes only with --push.",
		decode: func(d *decoder, value *node, build *Build) {
			d.decodePush(value, build)
		},
	},
}}

// pushKeys lists the keys of the long form of a build's `push`.
var pushKeys = keyTable[Build]{what: "push", keys: []keyEntry[Build]{
	{
		name:   "tags",
		schema: scalarListSchema,
		doc:    "References with a tag.",
		decode: func(d *decoder, value *node, build *Build) {
			build.Tags = d.decodeTags(value, build.Push)
		},
	},
	// decodePush reads this key, before the tags.
	{
		name:   "if",
		schema: scalarSchema,
		doc:    "An expression. If it is false, nothing is pushed.",
	},
}}

// decodeBuild returns a job's build as a step.
func (d *decoder) decodeBuild(value *node) stepDraft {
	build := &Build{Context: "."}
	buildKeys.decode(d, value, build)
	if value.get("dockerfile") == nil && build.Context != "" {
		build.Dockerfile = Text{Value: path.Join(build.Context, "Dockerfile"), Pos: value.pos}
	}
	name := "build " + cmp.Or(build.Dockerfile.Value, "the image")
	return stepDraft{Step: Step{Name: name, Pos: value.pos, Build: build}}
}

// decodePlatforms returns each platform of a list once.
func (d *decoder) decodePlatforms(value *node) []string {
	var platforms []string
	for _, item := range value.asList() {
		platform := d.decodePlatform(item)
		if platform != "" && !slices.Contains(platforms, platform) {
			platforms = append(platforms, platform)
		}
	}
	return platforms
}

// decodePush reads a list of tags, or a mapping of pushKeys.
func (d *decoder) decodePush(value *node, build *Build) {
	build.Push = true
	if value.kind != mapNode {
		build.Tags = d.decodeTags(value, build.Push)
		return
	}

	if condition := value.get("if"); condition != nil {
		build.Push = d.decodeCondition(condition) == conditionTrue
	}
	pushKeys.decode(d, value, build)
	if value.get("tags") == nil {
		d.fail(value.pos, "this push has no tags", "write {tags: [registry.example.com/name:tag]}")
	}
}

// decodeTags returns the valid tags of a list. An expression may give an invalid tag in a run that pushes nothing, as
// name:${{ git.tag }} does on a branch. Any other invalid tag is a mistake.
func (d *decoder) decodeTags(value *node, isPushed bool) []Text {
	var tags []Text
	for _, item := range value.asList() {
		text, ok := d.decodeNonBlank(item, "a tag")
		if !ok {
			continue
		}
		isLiteral := text == item.text
		if isTaggedReference(text) {
			tags = append(tags, Text{Value: text, Pos: item.pos})
		} else if isPushed || isLiteral {
			d.fail(item.pos, fmt.Sprintf("%q cannot be pushed to", text),
				"write REGISTRY/NAME:TAG, with the name in lower case, and only letters, digits and _ . - in the tag")
		}
	}
	return tags
}

func isTaggedReference(text string) bool {
	parsed, err := reference.ParseDockerRef(text)
	if err != nil {
		return false
	}
	_, isTagged := parsed.(reference.Tagged)
	return isTagged
}
