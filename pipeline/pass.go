package pipeline

import "fmt"

// pass is one of the three times at which a job is decoded. Each pass knows all that the earlier ones know.
type pass int

const (
	// loadPass is Load. It knows params, matrix and args.
	loadPass pass = iota
	// bindPass is Plan.Bind. It adds git, event, run, vars and changed().
	bindPass
	// resolvePass is Plan.Resolve. It adds needs.
	resolvePass
)

// exprContext is what expressions can read while one job is decoded, and a record of what they have read.
type exprContext struct {
	matrix matrixRow
	needs  []Need
	// run is nil in loadPass.
	run *Run
	// environmentVars holds the vars of the job's environment, which override the run's.
	environmentVars map[string]string
	// endingOf returns how a need has ended. It is nil before resolvePass.
	endingOf func(job string) Ending
	// withoutJob is true while a value is checked on its own. Any name in matrix and needs is then accepted.
	withoutJob bool

	// knownPass is the latest pass whose values can be read. The value of a later pass is unknown.
	knownPass pass
	// restriction limits what the key that is being decoded may read. It is nil if there is no limit.
	restriction *restriction

	// neededPass is the latest pass whose values an expression has asked for.
	neededPass pass
	// externalReads counts the reads of values that come from outside the pipeline's files.
	externalReads int
}

// restriction says that a key may read only values that are known by a certain pass.
type restriction struct {
	key    string
	latest pass
}

// restrict makes it a mistake for expressions to read a value that is known only after the latest pass, until restore
// is called. Messages name the given key. A restriction that is already in force and no looser stays in force.
//
// A key that shapes the list of jobs, such as needs, is restricted to loadPass. A key that is checked before any job
// runs, such as secrets, is restricted to bindPass.
func (d *decoder) restrict(key string, latest pass) (restore func()) {
	outer := d.restriction
	if outer == nil || latest < outer.latest {
		d.restriction = &restriction{key: key, latest: latest}
	}
	return func() { d.restriction = outer }
}

// canRead records that an expression in the node asks for a name, whose value is known from the given pass on. It
// reports whether the value is known now. It is false too if a restriction forbids the name, which is a mistake.
func (d *decoder) canRead(at *node, name string, knownFrom pass) bool {
	d.externalReads++
	if d.restriction != nil && knownFrom > d.restriction.latest {
		fix := "it is needed before any job runs"
		if d.restriction.latest == loadPass {
			fix = "it shapes the pipeline, so it can read only params, matrix and args"
		}
		d.fail(at.pos, fmt.Sprintf("%s cannot depend on %s", d.restriction.key, name), fix)
		return false
	}
	d.neededPass = max(d.neededPass, knownFrom)
	return d.knownPass >= knownFrom
}

// hideRunValues makes all values of the run unknown, until restore is called. It is for the keys of a job or step that
// is skipped, for which those values need not be valid: on a branch, tool:${{ git.tag }} is not an image.
func (d *decoder) hideRunValues() (restore func()) {
	known := d.knownPass
	d.knownPass = loadPass
	return func() { d.knownPass = known }
}

// outsideJob runs check, which decodes values that belong to no particular job, and then restores the context.
func (d *decoder) outsideJob(check func()) {
	outer := d.exprContext
	d.exprContext = exprContext{withoutJob: true}
	check()
	d.exprContext = outer
}
