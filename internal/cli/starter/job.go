package starter

// job is the draft of one project's job.
type job struct {
	// title names the kind of project for people.
	title string
	image string
	// git is true if the job needs the git repository.
	git bool
	env map[string]string
	// caches holds the path of each cache mount, by its name.
	caches map[string]string
	// lockedCaches is true for a tool that cannot share its caches between containers.
	lockedCaches bool
	steps        []step
	// reports has a glob, relative to the folder, for each kind of report.
	reports map[string]string
	// build holds the keys of a job that builds an image. Such a job has none of the fields above but title.
	build map[string]string

	// The next three fields decide the job's inputs.

	// usualFiles has the globs of the files that such a project usually consists of. It is empty if the project may
	// read any file.
	usualFiles []string
	// manifest is the text that would name any other file, or another project's folder, if the job used it.
	manifest string
	// readsOutside is true if the job may need files outside its folder.
	readsOutside bool

	// Write sets the remaining fields.

	name   string
	folder folder
	inputs []string
}

// step is the draft of a step.
type step struct {
	name string
	run  string
	// inputs is nil for a step that sees all files of its job, and empty for one that sees none.
	inputs []string
	env    map[string]string
	// downloads is true for a step that fetches dependencies. Unless such a step has inputs, it gets the key `reuse`.
	downloads bool
	// comment stands above the step, and warns of an edit that looks harmless.
	comment string
}

// addStep adds a step that runs a command.
func (j *job) addStep(command string) {
	j.steps = append(j.steps, step{run: command})
}

// addDownloadStep adds a step whose command fetches dependencies, whatever else it does.
func (j *job) addDownloadStep(command string) {
	j.steps = append(j.steps, step{run: command, downloads: true})
}

// onlyIf returns text if the condition holds, and "" otherwise.
func onlyIf(condition bool, text string) string {
	if condition {
		return text
	}
	return ""
}
