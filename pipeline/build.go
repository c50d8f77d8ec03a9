package pipeline

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	"github.com/distribution/reference"
)

var buildShape = shape[Build]{name: "a build", fields: []field[Build]{
	{"dockerfile", scalar, "Its path from the project's root. Default: Dockerfile in the context.",
		func(d *decoder, n *node, b *Build) {
			defer d.noteOuterReads()()
			b.Dockerfile = Text{d.sourcePath(n, "dockerfile"), n.pos}
		}},
	{"context", scalar, "The folder that COPY reads. Default: the project's root.",
		func(d *decoder, n *node, b *Build) {
			defer d.noteOuterReads()()
			b.Context = d.sourcePath(n, "context")
		}},
	{"target", scalar, "The stage to build. Default: the last.", func(d *decoder, n *node, b *Build) {
		defer d.noteOuterReads()()
		b.Target, _ = d.word(n, "target")
	}},
	{"args", textByName, "Values for ARG.", func(d *decoder, n *node, b *Build) {
		defer d.noteOuterReads()()
		b.Args = slices.DeleteFunc(d.env(n, "args"), func(v Variable) bool { return v.Unset })
	}},
	{"platforms", texts, "The platforms to build for. Default: the job's.", func(d *decoder, n *node, b *Build) {
		for _, item := range list(n) {
			if platform := d.platform(item); platform != "" && !slices.Contains(b.Platforms, platform) {
				b.Platforms = append(b.Platforms, platform)
			}
		}
	}},
	{
		"push", either(texts, named("push")), "Where the image goes. A local run pushes only with --push.",
		(*decoder).push,
	},
}}

var pushShape = shape[Build]{name: "push", fields: []field[Build]{
	{"tags", texts, "References with a tag.", func(d *decoder, n *node, b *Build) { b.Tags = d.tags(n, b.Push) }},
	{"if", scalar, "An expression. If it is false, nothing is pushed.", nil},
}}

// build returns a job's build as its one step.
func (d *decoder) build(n *node) []stepDraft {
	build := &Build{Context: "."}
	buildShape.decode(d, n, build)
	if n.get("dockerfile") == nil && build.Context != "" {
		build.Dockerfile = Text{path.Join(build.Context, "Dockerfile"), n.pos}
	}
	return []stepDraft{
		{Step: Step{Name: "build " + cmp.Or(build.Dockerfile.Value, "the image"), Pos: n.pos, Build: build}},
	}
}

func (d *decoder) push(n *node, b *Build) {
	b.Push = true
	if n.kind != mapNode {
		b.Tags = d.tags(n, true)
		return
	}
	if condition := n.get("if"); condition != nil {
		b.Push = d.decide(condition) == holds
	}
	pushShape.decode(d, n, b)
	if n.get("tags") == nil {
		d.fail(n.pos, "this push has no tags", "write {tags: [registry.example.com/name:tag]}")
	}
}

// tags leaves out an invalid one. That is a mistake only if it would be pushed.
func (d *decoder) tags(n *node, pushed bool) []Text {
	var tags []Text
	for _, item := range list(n) {
		text, ok := d.word(item, "a tag")
		named, err := reference.ParseDockerRef(text)
		if _, tagged := named.(reference.Tagged); err == nil && tagged {
			tags = append(tags, Text{text, item.pos})
		} else if ok && (pushed || text == item.text) {
			d.fail(item.pos, fmt.Sprintf("%q cannot be pushed to", text),
				"write REGISTRY/NAME:TAG, with the name in lower case, and only letters, digits and _ . - in the tag")
		}
	}
	return tags
}
