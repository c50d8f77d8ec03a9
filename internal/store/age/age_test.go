package age

import (
	"testing"
	"time"
)

const (
	day    = 24 * time.Hour
	year   = 365 * day
	period = 30 * day
)

// clock is read once an hour, and is wrong by an amount that a test may change.
type clock struct {
	*testing.T
	truth    time.Time
	readings Readings
}

func newClock(t *testing.T) *clock {
	return &clock{T: t, truth: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)}
}

// run returns the true age of the youngest thing that a cutoff has covered, and the last cutoff.
func (c *clock) run(duration time.Duration, errors ...time.Duration) (youngest time.Duration, last time.Time) {
	youngest = 100 * year
	for hour := range int(duration / time.Hour) {
		c.truth = c.truth.Add(time.Hour)
		now := c.truth.Add(errors[hour%len(errors)])
		last = c.readings.Cutoff(now, period)
		youngest = min(youngest, c.truth.Sub(last))
		c.readings = c.readings.Add(now, period)
	}
	return youngest, last
}

func (c *clock) requireCaughtUp() {
	c.Helper()
	_, last := c.run(period+2*day, 0)
	if age := c.truth.Sub(last); age < period || age > period+6*time.Hour {
		c.Errorf("a sound clock deletes from an age of %v", age)
	}
}

func TestASoundClockDeletesAfterThePeriod(t *testing.T) {
	c := newClock(t)
	c.run(year, 0)
	c.requireCaughtUp()
	if len(c.readings) > 250 {
		t.Errorf("%d readings are kept", len(c.readings))
	}
}

func TestAWrongClockDeletesLittleOrNothingEarly(t *testing.T) {
	for name, test := range map[string]struct {
		lasts  time.Duration
		errors []time.Duration
		early  time.Duration
	}{
		"once a day ahead":    {time.Hour, []time.Duration{day}, 0},
		"once years ahead":    {time.Hour, []time.Duration{10 * year}, 0},
		"for weeks ahead":     {20 * day, []time.Duration{10 * year}, day},
		"one of two replicas": {100 * day, []time.Duration{10 * year, 0}, day},
	} {
		t.Run(name, func(t *testing.T) {
			c := newClock(t)
			c.run(2*period, 0)
			if youngest, _ := c.run(test.lasts, test.errors...); youngest < period-test.early {
				t.Errorf("it deletes from an age of %v", youngest)
			}
			c.requireCaughtUp()
		})
	}
}

func TestWhatASlowClockHasDatedIsKeptForThePeriod(t *testing.T) {
	c := newClock(t)
	c.run(2*period, 0)
	c.run(time.Hour, -50*year)
	dated := c.truth.Add(-50 * year)
	if _, last := c.run(period-day, 0); dated.Before(last) {
		t.Errorf("the cutoff is %v", last)
	}
	c.requireCaughtUp()
}

func TestNothingIsOldWithoutReadings(t *testing.T) {
	if cutoff := (Readings{}).Cutoff(time.Now(), period); !cutoff.IsZero() {
		t.Errorf("the cutoff is %v", cutoff)
	}
}
