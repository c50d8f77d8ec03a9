package why

// noStep is the index in a stepPair for a step that has no partner.
const noStep = -1

// stepPair is the indexes of one step in an earlier description of a job and in the present one.
type stepPair struct {
	before int
	after  int
}

// alignSteps pairs the steps of two descriptions of a job, in order, as a diff pairs lines. It keeps as many similar
// steps together as it can. Between those it pairs the remaining steps as changed, and what is left over was added or
// removed.
func alignSteps(earlier, now *Description) []stepPair {
	countBefore := len(earlier.Spec.Steps)
	countAfter := len(now.Spec.Steps)
	// Two steps are similar if they have the same name or the same script.
	areSimilar := func(i, k int) bool {
		script := earlier.Spec.Steps[i].Run
		return earlier.Steps[i] == now.Steps[k] || (script != "" && script == now.Spec.Steps[k].Run)
	}
	common := commonLengths(countBefore, countAfter, areSimilar)

	var pairs []stepPair
	// i and k are the next steps of the earlier and of the present description.
	var i, k int
	for i < countBefore || k < countAfter {
		hasBefore := i < countBefore
		hasAfter := k < countAfter
		switch {
		case hasBefore && hasAfter && (areSimilar(i, k) || common[i+1][k+1] == common[i][k]):
			pairs = append(pairs, stepPair{before: i, after: k})
			i++
			k++
		case !hasAfter || (hasBefore && common[i+1][k] == common[i][k]):
			pairs = append(pairs, stepPair{before: i, after: noStep})
			i++
		default:
			pairs = append(pairs, stepPair{before: noStep, after: k})
			k++
		}
	}
	return pairs
}

// commonLengths returns the table for the longest common subsequence of two lists. The entry [i][k] is its length for
// the first list from index i on and the second list from index k on.
func commonLengths(countFirst, countSecond int, matches func(i, k int) bool) [][]int {
	lengths := make([][]int, countFirst+1)
	for i := range lengths {
		lengths[i] = make([]int, countSecond+1)
	}
	for i := countFirst - 1; i >= 0; i-- {
		for k := countSecond - 1; k >= 0; k-- {
			if matches(i, k) {
				lengths[i][k] = lengths[i+1][k+1] + 1
			} else {
				lengths[i][k] = max(lengths[i+1][k], lengths[i][k+1])
			}
		}
	}
	return lengths
}
