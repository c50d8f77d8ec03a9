package pipeline

import (
	"fmt"
	"slices"
)

// secretKeys lists the keys of the long form of an item of `secrets`.
var secretKeys = keyTable[Secret]{what: "a secret", keys: []keyEntry[Secret]{
	{
		name:   "name",
		schema: scalarSchema,
		doc:    "The name under which the caller gives the value.",
		decode: func(d *decoder, value *node, secret *Secret) {
			secret.Name, _ = d.decodeVariableName(value, "a secret's name")
			secret.Pos = value.pos
		},
	},
	{
		name:   "env",
		schema: scalarSchema,
		doc:    "The variable that holds the value.",
		decode: func(d *decoder, value *node, secret *Secret) {
			secret.Env, _ = d.decodeVariableName(value, "a variable's name")
		},
	},
	{
		name:   "file",
		schema: scalarSchema,
		doc:    "The file that holds the value.",
		decode: func(d *decoder, value *node, secret *Secret) {
			secret.File = d.decodeMountPath(value, "a secret's file")
		},
	},
	{
		name:   "optional",
		schema: booleanSchema,
		doc:    "Whether the job runs without the secret.",
		decode: func(d *decoder, value *node, secret *Secret) {
			secret.Optional = d.decodeBool(value, "optional")
		},
	},
}}

// decodeSecrets reads `secrets`. A secret without env and file goes into a variable of its own name.
func (d *decoder) decodeSecrets(value *node) []Secret {
	var secrets []Secret
	for _, item := range value.asList() {
		secret := Secret{Pos: item.pos}
		switch {
		case item.kind != mapNode:
			secret.Name, _ = d.decodeVariableName(item, "a secret's name")
		case item.get("name") == nil:
			d.fail(item.pos, "this secret has no name",
				"write `secrets: [NAME]`, or `{name: NAME, file: PATH}`; values never go into the pipeline")
		default:
			secretKeys.decode(d, item, &secret)
		}
		if secret.Name == "" {
			continue
		}

		if secret.Env == "" && secret.File == "" {
			secret.Env = secret.Name
		}
		secrets = append(secrets, secret)
	}
	return secrets
}

// mergeSecrets adds a step's secrets to its job's. A secret that is listed twice for one variable or file counts once.
// Two different secrets for one variable or file are a mistake.
func (d *decoder) mergeSecrets(ofJob, ofStep []Secret) []Secret {
	// owners maps each variable and file to the name of its secret.
	owners := map[string]string{}
	// claim returns the variable or file, or "" if the same secret has it already.
	claim := func(secret Secret, target string) string {
		if target == "" {
			return ""
		}
		owner, taken := owners[target]
		switch {
		case !taken:
			owners[target] = secret.Name
		case owner == secret.Name:
			return ""
		default:
			d.fail(secret.Pos, fmt.Sprintf("the secrets %s and %s both go to %s", owner, secret.Name, target), "")
		}
		return target
	}

	var merged []Secret
	for _, secret := range slices.Concat(ofJob, ofStep) {
		secret.Env = claim(secret, secret.Env)
		secret.File = claim(secret, secret.File)
		if secret.Env != "" || secret.File != "" {
			merged = append(merged, secret)
		}
	}
	return merged
}
