package pipeline

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/google/shlex"
)

// maxSteps keeps a job's layers within what an overlay mount can stack.
const maxSteps = 128

// settings are the keys that a job sets for all its steps, and a step for itself.
type settings struct {
	image   *Image
	secrets []Secret
	reuse   *Reuse
	// reuseByDefault is true where `defaults` set reuse, which is too broad to vouch for side effects.
	reuseByDefault bool
	workdir        string
	user           string
	shell          []string
}

// stepDraft is a step before it inherits from its job.
type stepDraft struct {
	Step
	settings
}

var (
	userName    = regexp.MustCompile(`^[\w.-]+\$?(:[\w.-]+)?$`)
	imageSchema = either(scalar, named("built-image"))
)

func settingFields[T any](of func(*T) *settings) []field[T] {
	return []field[T]{
		{"image", imageSchema, "A reference, or {job: NAME} for the image that a job builds.",
			func(d *decoder, n *node, t *T) {
				of(t).image = new(d.image(n))
			}},
		{"secrets", oneOrMore(either(scalar, named("secret"))), "Secrets, as variables or files.",
			func(d *decoder, n *node, t *T) {
				defer d.restrict("secrets", readsRun)()
				of(t).secrets = d.secrets(n)
			}},
		{"reuse", scalar, "true, false, or the longest age of a result, such as 24h.", func(d *decoder, n *node, t *T) {
			of(t).reuse = d.reuse(n)
			of(t).reuseByDefault = n == d.defaults.get("reuse")
		}},
		{
			"workdir", scalar, "Default: /workspace.",
			func(d *decoder, n *node, t *T) { of(t).workdir = d.containerPath(n, "workdir") },
		},
		{"user", scalar, "Default: the image's user.", func(d *decoder, n *node, t *T) { of(t).user = d.user(n) }},
		{
			"shell", texts, "Default: bash -eo pipefail, or else sh -e.",
			func(d *decoder, n *node, t *T) { of(t).shell = d.command(n, "shell") },
		},
	}
}

var stepShape = shape[stepDraft]{name: "a step", fields: append([]field[stepDraft]{
	{
		"name", scalar, "Default: the script's first line.",
		func(d *decoder, n *node, s *stepDraft) { s.Name, _ = d.word(n, "a step's name") },
	},
	{"run", scalar, "A script. It is never interpolated.", func(d *decoder, n *node, s *stepDraft) {
		s.Run = d.script(n, "run")
		s.Pos = n.pos
	}},
	{"uses", scalar, "A template whose steps stand in this place.", nil},
	{"with", textByName, "The template's arguments.", nil},
	{"if", scalar, "An expression. If it is false, the step is skipped.", nil},
	{
		"when", oneOf(whenChoices...), "After which endings of the earlier steps it runs.",
		func(d *decoder, n *node, s *stepDraft) { s.When = d.when(n) },
	},
	{
		"inputs", texts, "Globs of the only files that this step adds.",
		func(d *decoder, n *node, s *stepDraft) { s.Inputs = d.inputs(n) },
	},
	{
		"env", textByName, "Variables. Values are literal.",
		func(d *decoder, n *node, s *stepDraft) { s.Env = d.env(n, "env") },
	},
	{
		"timeout", scalar, "Such as 10m. The job's applies too.",
		func(d *decoder, n *node, s *stepDraft) { s.Timeout = d.duration(n, "timeout") },
	},
	{
		"retries", scalar, "How often the step runs again after a failure.",
		func(d *decoder, n *node, s *stepDraft) { s.Retries = d.retries(n) },
	},
	{"allow-failure", boolean, "Whether the job goes on after a failure.", func(d *decoder, n *node, s *stepDraft) {
		s.AllowFailure = d.boolean(n, "allow-failure")
	}},
}, settingFields(func(s *stepDraft) *settings { return &s.settings })...)}

// spliced is what steps get from the templates that brought them in.
type spliced struct {
	trail []string
	// A step's own keys lie between these two.
	under, over *node
	conditions  []*node
	isAfter     bool
}

// stepList reads the value of run, steps, before or after.
func (d *decoder) stepList(n *node, key string, within spliced) []stepDraft {
	if within.under == nil {
		within.under = &node{kind: mapNode}
		within.over = &node{kind: mapNode}
	}
	within.isAfter = within.isAfter || key == "after"
	items := list(n)
	switch {
	case key == "run" && n.kind != textNode:
		d.script(n, key)
		return []stepDraft{{Step: Step{Pos: n.pos}}}
	case key == "steps" && len(items) == 0:
		d.fail(n.pos, "steps is empty", "add at least one command")
	}
	var steps []stepDraft
	for _, item := range items {
		// The job reports this, once.
		if len(steps) > maxSteps {
			break
		}
		if item.get("uses") != nil {
			steps = append(steps, d.splice(item, within)...)
		} else {
			steps = append(steps, d.step(item, within))
		}
	}
	return steps
}

func (d *decoder) step(n *node, within spliced) stepDraft {
	step := stepDraft{Step: Step{Pos: n.pos}}
	switch n.kind {
	case textNode:
		n = &node{kind: mapNode, pos: n.pos, pairs: []pair{{&node{kind: textNode, pos: n.pos, text: "run"}, n}}}
	case mapNode:
		d.expand(n, nil) // It has no `uses`, so this only finds a stray `with`.
		// An unknown key is probably the missing one.
		if n.get("run") == nil && len(n.without(stepShape.keys()...).pairs) == 0 {
			d.fail(n.pos, "this step has nothing to run", "add `run:` with a command, or `uses:`")
		}
	default:
		d.wrongType(n, "a step", "a command or a mapping", "put quotes around a command that starts with [")
		return step
	}
	if len(within.trail) > 0 {
		n = overlay(overlay(within.under, n), within.over)
	}
	for _, condition := range append(slices.Clip(within.conditions), n.get("if")) {
		if condition != nil {
			verdict := d.decide(condition)
			step.Skip = step.Skip || verdict == fails
			defer d.blindIfSkipped(verdict)()
		}
	}
	if within.isAfter {
		step.When = WhenAlways
	}
	stepShape.decode(d, n, &step)
	return step
}

func (d *decoder) script(n *node, what string) string {
	if n.kind == listNode {
		d.wrongType(n, what, "one script", "use `steps:` for a list of commands, or `run: |` for several lines")
		return ""
	}
	script, ok := d.literal(n, what)
	switch {
	case ok && strings.TrimSpace(script) == "":
		d.fail(n.pos, what+" is empty", "")
	case len(script) > maxArgument:
		d.fail(n.pos, "this script is longer than 100 KiB", "move it into a file, and run that")
	case strings.Contains(script, opener):
		d.warn(n.pos, "`${{ }}` is not expanded in "+what+", which is plain shell",
			`pass the value as a variable: env: {NAME: "${{ … }}"}, and use "$NAME"`)
	}
	return script
}

func (d *decoder) user(n *node) string {
	user, ok := d.word(n, "user")
	if ok && (!userName.MatchString(user) || user[0] == '-') {
		d.fail(n.pos, fmt.Sprintf("%q is not a user", user), "write a name or number, with :GROUP after it if needed")
	}
	return user
}

// command reads a program and its arguments. Text is split before its
// expressions are filled in, so that a value never becomes several words.
func (d *decoder) command(n *node, what string) []string {
	items := n.items
	if n.kind != listNode {
		text, ok := d.literal(n, what)
		if !ok {
			return nil
		}
		items = splitWords(n, text)
	}
	if len(items) == 0 {
		d.fail(n.pos, what+" is not a command",
			"write a program and its options, such as `bash -eu`, and close each quote")
	}
	words := make([]string, len(items))
	for i, item := range items {
		words[i], _ = d.text(item, "a word of "+what)
	}
	return words
}

func splitWords(n *node, text string) []*node {
	// NUL, which no value holds, stands in for each expression.
	var expressions []string
	var plain strings.Builder
	for rest := text; rest != ""; {
		before, after, found := strings.Cut(rest, opener)
		end := expressionEnd(after)
		if !found || end < 0 {
			plain.WriteString(rest)
			break
		}
		plain.WriteString(before + "\x00")
		expressions = append(expressions, opener+after[:end+len(closer)])
		rest = after[end+len(closer):]
	}
	words, err := shlex.Split(plain.String())
	if err != nil {
		return nil
	}
	nodes := make([]*node, len(words))
	for i, word := range words {
		for ; strings.Contains(word, "\x00"); expressions = expressions[1:] {
			word = strings.Replace(word, "\x00", expressions[0], 1)
		}
		nodes[i] = &node{kind: textNode, pos: n.pos, args: n.args, text: word}
	}
	return nodes
}

// inherit completes a step with the settings of its job.
func (d *decoder) inherit(draft stepDraft, job *jobDraft) Step {
	step := draft.Step
	step.Name = label(cmp.Or(step.Name, step.Run))
	step.Secrets = d.joinSecrets(job.secrets, draft.secrets)
	step.Workdir = cmp.Or(draft.workdir, job.workdir, Workspace)
	step.User = cmp.Or(draft.user, job.user)
	step.Shell = draft.shell
	if step.Shell == nil {
		step.Shell = job.shell
	}
	if image := cmp.Or(draft.image, job.image); image != nil && step.Build == nil {
		step.Image = *image
	}
	d.checkIdle(&step)
	d.inheritReuse(&step, &draft, job)
	return step
}

// label shortens text to one line that is safe to show.
func label(text string) string {
	const maxLength = 60
	line, rest, _ := strings.Cut(strings.TrimSpace(text), "\n")
	chars := []rune(strings.Join(strings.FieldsFunc(line,
		func(r rune) bool { return r == ' ' || unicode.IsControl(r) }), " "))
	switch {
	case len(chars) > maxLength:
		return string(chars[:maxLength-1]) + "…"
	case rest != "":
		return string(chars) + " …"
	}
	return string(chars)
}
