package pipeline

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// maxArgument keeps a script or variable under Linux's limit for one argument.
const maxArgument = 100 << 10

var (
	variableName      = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)
	variableReference = regexp.MustCompile(`\$\{?[A-Za-z_][A-Za-z0-9_]*\}?`)
)

func (d *decoder) variableName(n *node, what string) (string, bool) {
	name, ok := d.literal(n, what)
	if ok && !variableName.MatchString(name) {
		d.fail(n.pos, fmt.Sprintf("%q cannot be %s", name, what),
			"use letters, digits and _, and do not start with a digit")
		return "", false
	}
	return name, ok
}

func (d *decoder) env(n *node, what string) []Variable {
	var env []Variable
	for _, p := range d.pairs(n, what) {
		name, ok := d.variableName(p.key, "a variable's name")
		if !ok {
			continue
		}
		if p.value.kind == nullNode {
			env = append(env, Variable{Name: name, Unset: true})
			continue
		}
		value, _ := d.text(p.value, "the value of "+name)
		if len(value) > maxArgument {
			d.fail(p.value.pos, "the value of "+name+" is longer than 100 KiB", "move it into a file")
		}
		if reference := variableReference.FindString(p.value.text); reference != "" && what == "env" {
			d.warn(p.value.pos, reference+" is not expanded: values in env are literal",
				fmt.Sprintf("to expand it, set the variable in the script: export %s=\"…%s…\"", name, reference))
		}
		env = append(env, Variable{Name: name, Value: value})
	}
	return env
}

var secretShape = shape[Secret]{name: "a secret", fields: []field[Secret]{
	{"name", scalar, "The name under which the caller gives the value.", func(d *decoder, n *node, s *Secret) {
		s.Name, _ = d.variableName(n, "a secret's name")
		s.Pos = n.pos
	}},
	{
		"env", scalar, "The variable that holds the value.",
		func(d *decoder, n *node, s *Secret) { s.Env, _ = d.variableName(n, "a variable's name") },
	},
	{
		"file", scalar, "The file that holds the value.",
		func(d *decoder, n *node, s *Secret) { s.File = d.mountPath(n, "a secret's file") },
	},
	{
		"optional", boolean, "Whether the job runs without the secret.",
		func(d *decoder, n *node, s *Secret) { s.Optional = d.boolean(n, "optional") },
	},
}}

func (d *decoder) secrets(n *node) []Secret {
	var secrets []Secret
	for _, item := range list(n) {
		secret := Secret{Pos: item.pos}
		switch {
		case item.kind != mapNode:
			secret.Name, _ = d.variableName(item, "a secret's name")
		case item.get("name") == nil:
			d.fail(item.pos, "this secret has no name",
				"write `secrets: [NAME]`, or `{name: NAME, file: PATH}`; values never go into the pipeline")
		default:
			secretShape.decode(d, item, &secret)
		}
		if secret.Env == "" && secret.File == "" {
			secret.Env = secret.Name
		}
		if secret.Name != "" {
			secrets = append(secrets, secret)
		}
	}
	return secrets
}

// joinSecrets adds a step's secrets to its job's. Two at one place are a mistake.
func (d *decoder) joinSecrets(job, step []Secret) []Secret {
	var joined []Secret
	owners := map[string]string{}
	for _, secret := range slices.Concat(job, step) {
		for _, place := range []*string{&secret.Env, &secret.File} {
			owner, taken := owners[*place]
			switch {
			case *place == "":
			case !taken:
				owners[*place] = secret.Name
			case owner == secret.Name:
				*place = ""
			default:
				d.fail(secret.Pos, fmt.Sprintf("the secrets %s and %s both go to %s", owner, secret.Name, *place), "")
			}
		}
		if secret.Env != "" || secret.File != "" {
			joined = append(joined, secret)
		}
	}
	return joined
}

func describeSecrets(secrets []Secret) string {
	names := make([]string, len(secrets))
	for i, secret := range secrets {
		names[i] = secret.Name
	}
	slices.Sort(names)
	names = slices.Compact(names)
	if len(names) > 1 {
		return "the secrets " + strings.Join(names, ", ")
	}
	return "the secret " + names[0]
}
