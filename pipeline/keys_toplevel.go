package pipeline

// topLevelKeys lists the keys at the top of a pipeline file. No entry has a decode function, because the keys are read
// only after all files are merged, and in an order that their meaning demands. Read a new key in decodeTopLevel.
var topLevelKeys = keyTable[struct{}]{what: "the pipeline", allowsExtensions: true, keys: []keyEntry[struct{}]{
	{
		name:   "version",
		schema: scalarSchema,
		doc:    "The version of the format: 1.",
	},
	{
		name:   "name",
		schema: scalarSchema,
		doc:    "The project, whose caches no other project shares.",
	},
	{
		name:   "params",
		schema: mapOf(schemaRef("parameter")),
		doc:    "Inputs of a run, given with -p.",
	},
	{
		name:   "env",
		schema: scalarMapSchema,
		doc:    "Variables for every job.",
	},
	{
		name:   "defaults",
		schema: schemaRef("job"),
		doc:    "Job keys for every job.",
	},
	{
		name:   "stages",
		schema: scalarListSchema,
		doc:    "Ordered names. A job with a stage and no needs waits for the earlier stages.",
	},
	{
		name:   "include",
		schema: oneOrMore(scalarOr("git-include")),
		doc:    "Other files: paths, globs, or files in a git repository.",
	},
	{
		name:   "templates",
		schema: mapOf(schemaRef("template")),
		doc:    "Named job bodies, for `uses`.",
	},
	{
		name:   "on",
		schema: anyOf(schemaRef("triggers"), oneOrMore(enumOf(gitEvents...))),
		doc:    "What starts a run on a server.",
	},
	{
		name:   "jobs",
		schema: mapOf(schemaRef("job")),
		doc:    "Name to job.",
	},
}}
