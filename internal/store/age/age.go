// Package age decides what is old enough to delete, without believing any one reading of the clock.
//
// A clock that jumps ahead makes everything look old, and one that was behind has dated new things long ago.
// So time counts as having passed only as far as a series of readings has seen it pass, in steps of a plausible size.
package age

import (
	"slices"
	"time"
)

const (
	// agreement is how close a reading must be to the one before it to be believed at once.
	agreement = time.Minute
	// maxReadings bounds the series while clocks that disagree take turns to add to it.
	maxReadings = 1000
)

// Readings holds what the clock said on earlier occasions, in the order of those occasions.
type Readings []time.Time

// longestStep is the most that the time between two readings counts for.
func longestStep(period time.Duration) time.Duration {
	return max(period/50, time.Hour)
}

// Cutoff returns the time before which a thing's date shows that it is older than the period.
// That is now less the period for a sound clock that is read often, and never later.
// It is the zero time until the readings have seen a whole period pass.
func (r Readings) Cutoff(now time.Time, period time.Duration) time.Time {
	cutoff, _ := r.lookBack(now, period)
	return cutoff
}

// lookBack also returns the index of the oldest reading that still matters.
func (r Readings) lookBack(now time.Time, period time.Duration) (cutoff time.Time, oldest int) {
	// Things are dated by the wall clock, so the monotonic part of a reading must not count.
	later := now.Round(0)
	cutoff = later.Add(-period)
	longest := longestStep(period)
	var passed time.Duration
	for i, reading := range slices.Backward(r) {
		// A step back counts against the others, so that a jump there and back adds nothing.
		step := min(max(later.Sub(reading), -longest), longest)
		isUnconfirmed := i == len(r)-1 && step > agreement
		if !isUnconfirmed {
			passed += step
		}
		if passed >= period {
			return earlier(cutoff, reading.Add(passed-period)), i
		}
		// What was made at this reading is younger than the period, however early its date.
		cutoff = earlier(cutoff, reading)
		later = reading
	}
	return time.Time{}, 0
}

// Add returns the readings with a new one, and without those that Cutoff will not need again.
func (r Readings) Add(now time.Time, period time.Duration) Readings {
	now = now.Round(0)
	if len(r) > 0 && now.Sub(r[len(r)-1]).Abs() < Spacing(period) {
		return r
	}
	_, oldest := r.lookBack(now, period)
	oldest = max(oldest, len(r)+1-maxReadings)
	return append(slices.Clone(r[oldest:]), now)
}

// Spacing is how far apart readings need to be for both to be worth keeping.
func Spacing(period time.Duration) time.Duration {
	return max(period/200, time.Millisecond)
}

func earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}
