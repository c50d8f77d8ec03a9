package pipeline

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/google/shlex"
)

// maxSteps keeps a job's layers within what an overlay mount can stack.
const maxSteps = 128

// settings are the keys that a job sets for all its steps, and a step for itself.
type settings struct {
	secrets []Secret
	reuse   *Reuse
	workdir string
	user    string
	shell   []string
}

// stepDraft is a step before it inherits from its job.
type stepDraft struct {
	Step
	settings
}

var userName = regexp.MustCompile(`^[\w.-]+\$?(:[\w.-]+)?$`)

func settingFields[T any](of func(*T) *settings) []field[T] {
	return []field[T]{
		{"secrets", func(d *decoder, n *node, t *T) { of(t).secrets = d.secrets(n) }},
		{"reuse", func(d *decoder, n *node, t *T) { of(t).reuse = d.reuse(n) }},
		{"workdir", func(d *decoder, n *node, t *T) { of(t).workdir = d.containerPath(n, "workdir") }},
		{"user", func(d *decoder, n *node, t *T) { of(t).user = d.user(n) }},
		{"shell", func(d *decoder, n *node, t *T) { of(t).shell = d.shell(n) }},
	}
}

var stepShape = shape[stepDraft]{
	name: "a step",
	fields: append([]field[stepDraft]{
		{"name", func(d *decoder, n *node, s *stepDraft) { s.Name, _ = d.word(n, "a step's name") }},
		{"run", func(d *decoder, n *node, s *stepDraft) { s.Run, s.Pos = d.script(n), n.pos }},
		{"inputs", func(d *decoder, n *node, s *stepDraft) { s.Inputs = d.globs(n, "inputs") }},
		{"env", func(d *decoder, n *node, s *stepDraft) { s.Env = d.env(n) }},
		{"timeout", func(d *decoder, n *node, s *stepDraft) { s.Timeout = d.duration(n, "timeout") }},
	}, settingFields(func(s *stepDraft) *settings { return &s.settings })...),
	reserved: []string{"uses", "with", "if", "when", "image", "retries", "allow-failure"},
}

func (d *decoder) steps(n *node) []stepDraft {
	items := list(n)
	if len(items) == 0 {
		d.fail(n.pos, "steps is empty", "add at least one command")
	}
	if len(items) > maxSteps {
		d.fail(items[maxSteps].pos, fmt.Sprintf("a job has at most %d steps", maxSteps), "join short steps into one script, or split the job")
		items = items[:maxSteps]
	}
	steps := make([]stepDraft, len(items))
	for i, item := range items {
		steps[i] = d.step(item)
	}
	return steps
}

func (d *decoder) step(n *node) stepDraft {
	step := stepDraft{Step: Step{Pos: n.pos}}
	switch n.kind {
	case textNode:
		step.Run = d.script(n)
	case mapNode:
		stepShape.decode(d, n, &step)
		// A key that is unknown or reserved is probably the missing one.
		if n.get("run") == nil && len(n.without(stepShape.keys()...).pairs) == 0 {
			d.fail(n.pos, "this step has nothing to run", "add `run:` with a command")
		}
	default:
		d.wrongType(n, "a step", "a command or a mapping", "put quotes around a command that starts with [")
	}
	return step
}

func (d *decoder) script(n *node) string {
	if n.kind == listNode {
		d.wrongType(n, "run", "one script", "use `steps:` for a list of commands, or `run: |` for several lines")
		return ""
	}
	script, ok := d.literal(n, "run")
	switch {
	case ok && strings.TrimSpace(script) == "":
		d.fail(n.pos, "run is empty", "")
	case len(script) > maxArgument:
		d.fail(n.pos, "this script is longer than 100 KiB", "move it into a file, and run that")
	case strings.Contains(script, "${{"):
		d.warn(n.pos, "`${{ }}` is not expanded in run, which is plain shell", `pass the value as a variable: env: {NAME: "${{ … }}"}, and use "$NAME"`)
	}
	return script
}

func (d *decoder) reuse(n *node) *Reuse {
	text, ok := d.word(n, "reuse")
	if reuse, isBool := parseBool(text); isBool && !reuse {
		return &Reuse{Never: "reuse is false"}
	} else if isBool || !ok {
		return &Reuse{}
	}
	age, valid := parseDuration(text)
	if !valid {
		d.fail(n.pos, fmt.Sprintf("reuse cannot be %q", text), "write true, false, or the longest age of a result, such as 24h or 7d")
	}
	return &Reuse{MaxAge: age}
}

func (d *decoder) user(n *node) string {
	user, ok := d.word(n, "user")
	if ok && (!userName.MatchString(user) || user[0] == '-') {
		d.fail(n.pos, fmt.Sprintf("%q is not a user", user), "write a name or number, with :GROUP after it if needed")
	}
	return user
}

func (d *decoder) shell(n *node) []string {
	var words []string
	if n.kind == listNode {
		for _, item := range n.items {
			word, _ := d.text(item, "a word of shell")
			words = append(words, word)
		}
	} else {
		text, ok := d.word(n, "shell")
		if !ok {
			return nil
		}
		if split, err := shlex.Split(text); err == nil {
			words = split
		}
	}
	if len(words) == 0 {
		d.fail(n.pos, "shell is not a command", "write a program and its options, such as `bash -eu`, and close each quote")
	}
	return words
}

// inherit completes a step with the settings of its job.
func (d *decoder) inherit(draft stepDraft, job settings) Step {
	step := draft.Step
	step.Name = label(cmp.Or(step.Name, step.Run))
	step.Secrets = d.joinSecrets(job.secrets, draft.secrets)
	step.Workdir = cmp.Or(draft.workdir, job.workdir, Workspace)
	step.User = cmp.Or(draft.user, job.user)
	if step.Shell = draft.shell; step.Shell == nil {
		step.Shell = job.shell
	}
	if reuse := cmp.Or(draft.reuse, job.reuse); reuse != nil {
		step.Reuse = *reuse
	} else if len(step.Secrets) > 0 {
		step.Reuse.Never = "it has the secret " + secretNames(step.Secrets)
	}
	return step
}

// label shortens text to one line that is safe to show.
func label(text string) string {
	const maxLength = 60
	line, rest, _ := strings.Cut(strings.TrimSpace(text), "\n")
	chars := []rune(strings.Join(strings.FieldsFunc(line, func(r rune) bool { return r == ' ' || unicode.IsControl(r) }), " "))
	switch {
	case len(chars) > maxLength:
		return string(chars[:maxLength-1]) + "…"
	case rest != "":
		return string(chars) + " …"
	}
	return string(chars)
}
