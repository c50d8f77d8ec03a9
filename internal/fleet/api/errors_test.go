package api

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"connectrpc.com/connect"
)

var errAway = connect.NewError(connect.CodeUnavailable, errors.New("connection refused"))

func TestRetryPausesGrowUntilItGivesUp(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var tries []time.Time
		err := Retry(t.Context(), time.Minute, func() error {
			tries = append(tries, time.Now())
			return errAway
		})
		if !errors.Is(err, errAway) {
			t.Errorf("it has ended with %v", err)
		}

		nominal := 20 * time.Millisecond
		for i := 1; i < len(tries); i++ {
			pause := tries[i].Sub(tries[i-1])
			if pause < nominal/2 || pause > nominal*3/2 {
				t.Errorf("pause %d has lasted %v, want about %v", i, pause, nominal)
			}
			nominal = min(2*nominal, time.Second)
		}
		total := time.Since(tries[0])
		if total <= time.Minute || total > time.Minute+2*time.Second {
			t.Errorf("it has given up after %v", total)
		}
	})
}

func TestRetryCountsFromTheFirstFailure(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		isFirstTry := true
		err := Retry(t.Context(), time.Second, func() error {
			if !isFirstTry {
				return nil
			}
			isFirstTry = false
			time.Sleep(time.Hour)
			return errAway
		})
		if err != nil {
			t.Errorf("a slow first try has used up the time for retries: %v", err)
		}
	})
}

func TestRetryStopsAtARefusal(t *testing.T) {
	refusal := connect.NewWireError(connect.CodePermissionDenied, errors.New("no"))
	tries := 0
	err := Retry(t.Context(), time.Second, func() error {
		tries++
		return refusal
	})
	if !errors.Is(err, refusal) || tries != 1 {
		t.Errorf("it has ended with %v after %d tries", err, tries)
	}
}
