package auth

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/time/rate"
)

const (
	// burstSeconds is how many seconds' worth of requests may come at once.
	burstSeconds = 5
	// sweepInterval is how often the limiters of senders who have gone quiet are dropped.
	sweepInterval = 2 * burstSeconds * time.Second
)

// RateLimiter limits the requests of each sender, on this replica. It is safe for concurrent use.
type RateLimiter struct {
	perSecond int

	mu       sync.Mutex
	bySender map[string]*rate.Limiter
	swept    time.Time
}

// NewRateLimiter returns a RateLimiter that allows each sender a number of requests a second.
func NewRateLimiter(perSecond int) *RateLimiter {
	return &RateLimiter{perSecond: perSecond, bySender: map[string]*rate.Limiter{}}
}

// Allow counts a request, and returns a refusal if its sender has made too many.
func (l *RateLimiter) Allow(sender string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.swept) > sweepInterval {
		l.swept = time.Now()
		maps.DeleteFunc(l.bySender, func(_ string, limiter *rate.Limiter) bool {
			return limiter.Tokens() >= float64(limiter.Burst())
		})
	}
	if l.bySender[sender] == nil {
		l.bySender[sender] = rate.NewLimiter(rate.Limit(l.perSecond), burstSeconds*l.perSecond)
	}
	if l.bySender[sender].Allow() {
		return nil
	}

	tooMany := connect.NewError(connect.CodeResourceExhausted,
		fmt.Errorf("there are more than %d requests a second; try again in a moment", l.perSecond))
	tooMany.Meta().Set("Retry-After", "1")
	return tooMany
}
