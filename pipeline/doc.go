// Package pipeline turns ingot.yml into a checked Plan. Each value that a later stage can complain about keeps its
// file, line and column. The exported names of this package stay compatible between releases.
//
// # Three passes
//
// A job's values may hold expressions, and what those read becomes known at three different times:
//
//   - [Load] knows the files, the parameters and the matrices. It checks the names and types of everything else.
//   - [Plan.Bind] adds the context of one run: its commit, event and vars. It also selects and skips jobs.
//   - [Plan.Resolve] adds the statuses and outputs of a job's needs, once they have ended.
//
// Load reads YAML into trees of nodes (yaml.go, node.go), and merges includes, templates and defaults as trees
// (include.go, template.go, instance.go). Each pass then decodes a job from its merged tree (decodeJob in job.go).
// A later pass decodes a job again only if the job reads something that the pass adds.
//
// # Adding a key
//
// Each kind of mapping in a pipeline has one table of keys. A table drives the decoding, the message for an unknown
// key, and the JSON Schema. These are the main tables:
//
//	topLevelKeys  keys_toplevel.go  the top level of a file
//	jobKeys       keys_job.go       a job, a template, and defaults
//	stepKeys      keys_step.go      a step
//	settingKeys   keys_step.go      keys that a job sets for all its steps, and a step for itself
//
// The table of a nested mapping is in the file of its subject, such as serviceKeys in service.go. To add a key:
//
//  1. Add a field for the value to [Job], [Step] or another type in plan.go.
//  2. Add an entry to the table. Its decode function fills the field, with the helpers in decode.go. Defaults,
//     templates and expressions then work for the key. Only a table that is new must also be listed in [Schema].
//     An entry of settingKeys fills a field of stepSettings instead, which inheritSettings must copy to each step.
//     If a step that uses a template may set the key, add it to keysForTemplateSteps too.
//  3. If the value is needed before the job is ready to run, limit what its expressions may read with restrict.
//  4. Use the key in testdata/complete.yml, and put its mistakes into testdata/problems. Then run
//     `go test ./pipeline -update`, which rewrites the expected messages and docs/ingot.schema.json.
//  5. If the value changes what a job does, add it to job.Spec and copy it there in package engine/jobspec. It then
//     enters the hash under which the job's result is cached. A test in engine/jobspec fails until keycases_test.go
//     has either a sample that changes that hash, or the reason why the value need not.
//  6. Describe the key in docs/reference/pipeline.md.
package pipeline
