package starter

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

const header = "# yaml-language-server: $schema=" + SchemaFile + `
# ` + "`ingot run` runs the jobs whose files have changed, and `ingot plan` says why." + `
jobs:
`

// placeholderJob is the only job of a repository in which no project is found.
const placeholderJob = `  # Put your own tools and commands here.
  test:
    image: alpine:3.22
    # The files that the job sees. An edit to any other runs nothing.
    # inputs: [Makefile, src]
    # Folders that stay warm from run to run.
    # caches: {downloads: /root/.cache}
    steps:
      - ls
    # What ` + "`ingot run -o out`" + ` writes, and what jobs that need this one get.
    # artifacts: dist
    # reports: {junit: junit.xml}
`

// Each of these comments explains a key where the pipeline first has it.
const (
	jobInputsComment  = "The job sees only these files, so an edit to any other runs nothing."
	gitComment        = "The package takes its version from a tag."
	cachesComment     = "These folders stay warm from run to run."
	stepInputsComment = "This step sees only these files, so it stays cached while the code changes."
	reuseComment      = "A step that uses the network runs every time, unless it says how long it may be reused."
)

// render returns the text of a pipeline. It leaves all quoting to the YAML library.
func render(jobs []*job) []byte {
	if len(jobs) == 0 {
		return []byte(header + placeholderJob)
	}

	// Each job is encoded on its own, since the library cannot put empty lines between them.
	text := bytes.NewBufferString(header)
	comments := commentSet{}
	for i, j := range jobs {
		if i > 0 {
			text.WriteString("\n")
		}
		for line := range strings.Lines(j.encode(comments)) {
			text.WriteString("  " + line)
		}
	}
	return text.Bytes()
}

// commentSet holds the comments that the pipeline has already.
type commentSet map[string]bool

// once returns a comment at its first use, and "" afterwards.
func (s commentSet) once(comment string) string {
	if s[comment] {
		return ""
	}
	s[comment] = true
	return comment
}

// encode returns the job, with its name, as YAML.
func (j *job) encode(comments commentSet) string {
	named := &yaml.Node{Kind: yaml.MappingNode}
	addKey(named, j.name, j.node(comments), "")

	var text strings.Builder
	encoder := yaml.NewEncoder(&text)
	encoder.SetIndent(2)
	// Nodes of valid text always encode.
	_ = encoder.Encode(named)
	return text.String()
}

func (j *job) node(comments commentSet) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	if j.build != nil {
		comment := "`ingot run -o out` writes the image to out/" + j.name + "/image.tar."
		addKey(node, "build", flowMapping(j.build), comments.once(comment))
		return node
	}

	addKey(node, "image", scalar(j.image), "")
	if !j.folder.isRoot() {
		addKey(node, "workdir", scalar(j.folder.dir), "")
	}
	if j.inputs != nil {
		addKey(node, "inputs", flowList(j.inputs), comments.once(jobInputsComment))
	}
	if j.git {
		addKey(node, "git", scalar("true"), comments.once(gitComment))
	}
	if j.env != nil {
		addKey(node, "env", flowMapping(j.env), "")
	}
	addKey(node, "caches", j.cachesNode(), comments.once(cachesComment))

	steps := &yaml.Node{Kind: yaml.SequenceNode}
	for _, s := range j.steps {
		steps.Content = append(steps.Content, s.node(comments))
	}
	addKey(node, "steps", steps, "")

	if j.reports != nil {
		reports := map[string]string{}
		for kind, glob := range j.reports {
			reports[kind] = j.folder.path(glob)
		}
		addKey(node, "reports", flowMapping(reports), "")
	}
	return node
}

func (j *job) cachesNode() *yaml.Node {
	if !j.lockedCaches {
		return flowMapping(j.caches)
	}
	node := &yaml.Node{Kind: yaml.MappingNode}
	for _, name := range slices.Sorted(maps.Keys(j.caches)) {
		addKey(node, name, flowMapping(map[string]string{"path": j.caches[name], "sharing": "locked"}), "")
	}
	return node
}

func (s step) node(comments commentSet) *yaml.Node {
	needsReuse := s.downloads && s.inputs == nil
	if s.name == "" && !needsReuse {
		return scalar(s.run)
	}

	node := &yaml.Node{Kind: yaml.MappingNode, HeadComment: comments.once(s.comment)}
	if s.name != "" {
		addKey(node, "name", scalar(s.name), "")
	}
	if s.inputs != nil {
		addKey(node, "inputs", flowList(s.inputs), comments.once(stepInputsComment))
	}
	if s.env != nil {
		addKey(node, "env", flowMapping(s.env), "")
	}
	addKey(node, "run", scalar(s.run), "")
	if needsReuse {
		addKey(node, "reuse", scalar("24h"), comments.once(reuseComment))
	}
	return node
}

func scalar(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	// A folder may be called "null", which without quotes would be read as no value.
	if strings.EqualFold(text, "null") {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

// addKey appends a key and its value to a mapping, below a comment that may be empty.
func addKey(mapping *yaml.Node, key string, value *yaml.Node, comment string) {
	keyNode := scalar(key)
	keyNode.HeadComment = comment
	mapping.Content = append(mapping.Content, keyNode, value)
}

// flowList returns a list of the form [a, b].
func flowList(items []string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, item := range items {
		node.Content = append(node.Content, scalar(item))
	}
	return node
}

// flowMapping returns a mapping of the form {a: b}, with its keys sorted.
func flowMapping(values map[string]string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		addKey(node, key, scalar(values[key]), "")
	}
	return node
}
