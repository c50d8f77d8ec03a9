package pipeline

// Aliases, inheritance and matrices let a small file stand for a huge pipeline. To bound time and memory, each pass
// adds up the weight of what it reads. One YAML value weighs 1.
const (
	// maxWeight bounds one pass over a pipeline, and also one file with its aliases expanded.
	maxWeight = 1_000_000
	// bytesPerWeight is how many bytes of text weigh as much as one value.
	bytesPerWeight = 32
	// operationsPerWeight is how many cheap operations, such as comparisons, weigh as much as one value.
	operationsPerWeight = 32
)

// addWeight counts work towards the limit of the pass. It reports false once the limit is exceeded, and the caller
// must then leave the work undone.
func (d *decoder) addWeight(pos Position, weight int) bool {
	if d.overWeightLimit() {
		// The problem is reported already, but callers that compare failures must still see one.
		d.failures++
		return false
	}

	d.weight += weight
	if d.overWeightLimit() {
		d.fail(pos, "with what they inherit and use, the jobs up to here hold more than a million values",
			"move less into `defaults:`, `env:` and templates")
		return false
	}
	return true
}

func (d *decoder) overWeightLimit() bool { return d.weight > maxWeight }
