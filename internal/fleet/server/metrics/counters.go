// Package metrics serves the server's Prometheus metrics: counters of this replica's own, and gauges of the
// whole fleet.
package metrics

import (
	"time"

	"connectrpc.com/connect"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/ingot-ci/ingot/job"
)

// Counters counts what has happened on this replica since it started. It is safe for concurrent use.
type Counters struct {
	ends     *prometheus.CounterVec
	refusals *prometheus.CounterVec
	requeues prometheus.Counter
	waits    prometheus.Histogram
}

// NewCounters returns Counters that are all zero.
func NewCounters() *Counters {
	return &Counters{
		ends: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "ingot_jobs_total",
			Help: "Jobs that have ended.",
		}, []string{"status"}),
		refusals: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "ingot_refusals_total",
			Help: "Requests that were refused or have failed.",
		}, []string{"code"}),
		requeues: prometheus.NewCounter(prometheus.CounterOpts{
			Name: "ingot_requeues_total",
			Help: "Jobs that were taken from an agent and queued again.",
		}),
		waits: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "ingot_queue_wait_seconds",
			Help: "The time from a job's being queued to its lease.",
			// These reach from 5 milliseconds to 44 minutes.
			Buckets: prometheus.ExponentialBuckets(0.005, 3, 13),
		}),
	}
}

// CountEnd counts a job that has ended.
func (c *Counters) CountEnd(outcome *job.Outcome) {
	status := string(outcome.Status)
	if outcome.Cached {
		status = "cached"
	}
	c.ends.WithLabelValues(status).Inc()
}

// CountRefusal counts a request that was refused or has failed.
func (c *Counters) CountRefusal(code connect.Code) { c.refusals.WithLabelValues(code.String()).Inc() }

// CountRequeue counts a job that was taken from an agent and queued again.
func (c *Counters) CountRequeue() { c.requeues.Inc() }

// ObserveWait notes how long a job has waited for its lease.
func (c *Counters) ObserveWait(waited time.Duration) { c.waits.Observe(waited.Seconds()) }
