package server

import (
	"fmt"
	"maps"
	"sync"
	"time"

	"connectrpc.com/connect"
	"golang.org/x/time/rate"
)

// burstSeconds is how many seconds' worth of requests may come at once.
const burstSeconds = 5

// limits counts the requests of each bearer, and of each address that has no valid token.
type limits struct {
	mu     sync.Mutex
	byName map[string]*rate.Limiter
	swept  time.Time
}

func (l *limits) allow(name string, perSecond int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.byName == nil {
		l.byName = map[string]*rate.Limiter{}
	}
	if time.Since(l.swept) > 2*burstSeconds*time.Second {
		l.swept = time.Now()
		maps.DeleteFunc(l.byName,
			func(_ string, limiter *rate.Limiter) bool { return limiter.Tokens() >= float64(limiter.Burst()) })
	}
	if l.byName[name] == nil {
		l.byName[name] = rate.NewLimiter(rate.Limit(perSecond), burstSeconds*perSecond)
	}
	if l.byName[name].Allow() {
		return nil
	}
	refusal := connect.NewError(connect.CodeResourceExhausted,
		fmt.Errorf("there are more than %d requests a second; try again in a moment", perSecond))
	refusal.Meta().Set("Retry-After", "1")
	return refusal
}
