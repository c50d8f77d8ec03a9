package starter

import (
	"bytes"
	"maps"
	"slices"
	"strings"

	"gopkg.in/yaml.v3"
)

// job is what a kind makes of a folder.
type job struct {
	// title names the kind for people.
	title, image string
	git          bool
	env          map[string]string
	caches       map[string]string
	// locked is true for a tool that cannot share its caches between containers.
	locked bool
	steps  []step
	// reports has a glob, from the folder, for each kind of report.
	reports map[string]string
	build   map[string]string
	// reads has the globs of what such a project usually consists of.
	reads []string
	// manifest is the text that would name a file, or another project's folder, if the job used it.
	manifest string
	// reachesOut is true if it may need files outside its folder.
	reachesOut bool

	name   string
	folder folder
	inputs []string
}

type step struct {
	name, run string
	inputs    []string
	env       map[string]string
	// downloads is true for a step that fetches dependencies. Without inputs, it needs leave to be reused.
	downloads bool
	// remark warns of an edit that looks harmless.
	remark string
}

func (j *job) run(commands ...string) {
	for _, command := range commands {
		j.steps = append(j.steps, step{run: command})
	}
}

// download adds a command that fetches dependencies, whatever else it does.
func (j *job) download(command string) {
	j.steps = append(j.steps, step{run: command, downloads: true})
}

func onlyIf(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}

const header = "# yaml-language-server: $schema=" + SchemaFile + `
# ` + "`ingot run` runs the jobs whose files have changed, and `ingot plan` says why." + `
jobs:
`

const blank = `  # Put your own tools and commands here.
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

// render leaves all quoting to the YAML library.
func render(jobs []*job) []byte {
	if len(jobs) == 0 {
		return []byte(header + blank)
	}
	text := bytes.NewBufferString(header)
	said := remarks{}
	for i, j := range jobs {
		var one strings.Builder
		encoder := yaml.NewEncoder(&one)
		encoder.SetIndent(2)
		named := &yaml.Node{Kind: yaml.MappingNode}
		add(named, j.name, j.node(said), "")
		// Nodes of valid text always encode.
		_ = encoder.Encode(named)
		if i > 0 {
			text.WriteString("\n")
		}
		for line := range strings.Lines(one.String()) {
			text.WriteString("  " + line)
		}
	}
	return text.Bytes()
}

// remarks holds the comments that the pipeline has already.
type remarks map[string]bool

func (r remarks) once(comment string) string {
	if r[comment] {
		return ""
	}
	r[comment] = true
	return comment
}

func (j *job) node(said remarks) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode}
	if j.build != nil {
		add(node, "build", pairs(j.build),
			said.once("`ingot run -o out` writes the image to out/"+j.name+"/image.tar."))
		return node
	}
	add(node, "image", scalar(j.image), "")
	if j.folder.dir != "." {
		add(node, "workdir", scalar(j.folder.dir), "")
	}
	if j.inputs != nil {
		add(node, "inputs", list(j.inputs),
			said.once("The job sees only these files, so an edit to any other runs nothing."))
	}
	if j.git {
		add(node, "git", scalar("true"), said.once("The package takes its version from a tag."))
	}
	if j.env != nil {
		add(node, "env", pairs(j.env), "")
	}
	caches := pairs(j.caches)
	for i := 1; j.locked && i < len(caches.Content); i += 2 {
		caches.Style, caches.Content[i] = 0, pairs(map[string]string{
			"path":    caches.Content[i].Value,
			"sharing": "locked",
		})
	}
	add(node, "caches", caches, said.once("These folders stay warm from run to run."))
	steps := &yaml.Node{Kind: yaml.SequenceNode}
	for _, s := range j.steps {
		steps.Content = append(steps.Content, s.node(said))
	}
	add(node, "steps", steps, "")
	if j.reports != nil {
		reports := map[string]string{}
		for kind, glob := range j.reports {
			reports[kind] = j.folder.path(glob)
		}
		add(node, "reports", pairs(reports), "")
	}
	return node
}

func (s step) node(said remarks) *yaml.Node {
	needsReuse := s.downloads && s.inputs == nil
	if s.name == "" && !needsReuse {
		return scalar(s.run)
	}
	node := &yaml.Node{Kind: yaml.MappingNode}
	node.HeadComment = said.once(s.remark)
	if s.name != "" {
		add(node, "name", scalar(s.name), "")
	}
	if s.inputs != nil {
		add(node, "inputs", list(s.inputs),
			said.once("This step sees only these files, so it stays cached while the code changes."))
	}
	if s.env != nil {
		add(node, "env", pairs(s.env), "")
	}
	add(node, "run", scalar(s.run), "")
	if needsReuse {
		add(node, "reuse", scalar("24h"),
			said.once("A step that uses the network runs every time, unless it says how long it may be reused."))
	}
	return node
}

func scalar(text string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.ScalarNode, Value: text}
	if strings.EqualFold(text, "null") {
		node.Style = yaml.DoubleQuotedStyle
	}
	return node
}

func add(mapping *yaml.Node, key string, value *yaml.Node, comment string) {
	name := scalar(key)
	name.HeadComment = comment
	mapping.Content = append(mapping.Content, name, value)
}

func list(items []string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.SequenceNode, Style: yaml.FlowStyle}
	for _, item := range items {
		node.Content = append(node.Content, scalar(item))
	}
	return node
}

func pairs(values map[string]string) *yaml.Node {
	node := &yaml.Node{Kind: yaml.MappingNode, Style: yaml.FlowStyle}
	for _, key := range slices.Sorted(maps.Keys(values)) {
		add(node, key, scalar(values[key]), "")
	}
	return node
}
