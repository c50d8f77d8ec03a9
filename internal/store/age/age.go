// Package age decides what is old enough to delete, without trusting any one reading of the clock.
//
// A clock that jumps ahead makes everything look old, and a clock that was behind has given new files old dates. So
// the caller stores a series of readings of the clock, and time counts as having passed only as far as that series
// has seen it pass, in steps of a plausible size.
package age

import (
	"slices"
	"time"
)

const (
	// agreement is how close the present time must be to the last reading for the time between them to count.
	// A longer step counts only once it is stored as a reading itself.
	agreement = time.Minute
	// maxReadings bounds the series, which would grow without end if clocks that disagree added to it in turn.
	maxReadings = 1000
)

// Readings holds the times that the clock showed on earlier occasions, in the order in which they were read.
type Readings []time.Time

// longestStep is the most that the time between two readings counts for.
func longestStep(period time.Duration) time.Duration {
	return max(period/50, time.Hour)
}

// Cutoff returns a time such that whatever is dated before it is surely older than the period.
//
// With a sound clock that is read often, the cutoff is now minus the period, and it is never later than that. It is
// the zero time until the readings have seen a whole period pass.
func (r Readings) Cutoff(now time.Time, period time.Duration) time.Time {
	cutoff, _ := r.lookBack(now, period)
	return cutoff
}

// lookBack walks from the newest reading to the oldest, until the steps between them add up to the period. It
// returns the cutoff, and the index of the oldest reading that it needed.
func (r Readings) lookBack(now time.Time, period time.Duration) (cutoff time.Time, oldest int) {
	// Things are dated by the wall clock, so the monotonic part of a reading must not count.
	later := now.Round(0)
	cutoff = later.Add(-period)
	longest := longestStep(period)
	var passed time.Duration
	for i, reading := range slices.Backward(r) {
		// A step back is subtracted, so that a jump ahead and back again adds nothing.
		step := min(max(later.Sub(reading), -longest), longest)
		isUnconfirmed := i == len(r)-1 && step > agreement
		if !isUnconfirmed {
			passed += step
		}
		if passed >= period {
			return earlier(cutoff, reading.Add(passed-period)), i
		}
		// A file that was dated at this reading is younger than the period, however early that date is.
		cutoff = earlier(cutoff, reading)
		later = reading
	}
	return time.Time{}, 0
}

// Add returns the readings with now added, and without the old ones that Cutoff will not need again. It adds
// nothing if the last reading is within Spacing of now.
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
