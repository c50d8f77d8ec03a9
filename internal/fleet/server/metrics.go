package server

import (
	"context"
	"net/http"
	"strings"
	"time"

	"connectrpc.com/connect"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/ingot-ci/ingot/job"
)

// metrics has counters of this replica's own, and gauges of the whole fleet.
type metrics struct {
	server         *Server
	page           http.Handler
	ends, refusals *prometheus.CounterVec
	requeues       prometheus.Counter
	waits          prometheus.Histogram
}

var (
	queueGauge = prometheus.NewDesc("ingot_queued_jobs",
		"Jobs that wait for an agent. One that several pools serve counts in each.", []string{"pool", "capabilities"},
		nil)
	agentsGauge = prometheus.NewDesc("ingot_agents", "Agents that are online, paused or offline.",
		[]string{"pool", "state"}, nil)
	slotsGauge = prometheus.NewDesc("ingot_slots", "Slots that are busy or free.", []string{"pool", "state"}, nil)
)

func newMetrics(s *Server) *metrics {
	m := &metrics{
		server: s,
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
			Name:    "ingot_queue_wait_seconds",
			Help:    "The time from a job's being queued to its lease.",
			Buckets: prometheus.ExponentialBuckets(0.005, 3, 13),
		}),
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(m, m.ends, m.refusals, m.requeues, m.waits, collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.page = promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
	return m
}

func (m *metrics) serve(w http.ResponseWriter, r *http.Request, b *bearer) error {
	if b.visible() != nil {
		return refuse(connect.CodePermissionDenied, "the metrics need a token for all projects")
	}
	m.page.ServeHTTP(w, r)
	return nil
}

func (m *metrics) countEnd(outcome *job.Outcome) {
	status := string(outcome.Status)
	if outcome.Cached {
		status = "cached"
	}
	m.ends.WithLabelValues(status).Inc()
}

func (*metrics) Describe(to chan<- *prometheus.Desc) {
	for _, gauge := range []*prometheus.Desc{queueGauge, agentsGauge, slotsGauge} {
		to <- gauge
	}
}

func (m *metrics) Collect(to chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	fleet, err := m.server.count(ctx)
	depths, depthErr := m.server.db.Queue().Depths(ctx)
	if err != nil || depthErr != nil {
		to <- prometheus.NewInvalidMetric(queueGauge, refuse(connect.CodeUnavailable, "the database does not answer"))
		return
	}
	type series struct {
		gauge       *prometheus.Desc
		pool, label string
	}
	values := map[series]int{}
	for _, depth := range depths {
		pools := poolsFor(fleet.pools, depth.Project, depth.Scope)
		if len(pools) == 0 {
			pools = []string{""}
		}
		for _, pool := range pools {
			values[series{queueGauge, pool, strings.ReplaceAll(depth.Capabilities, " ", ",")}] += depth.Jobs
		}
	}
	for _, agent := range fleet.agents {
		state := "offline"
		if agent.Why == "" {
			state = "online"
			values[series{slotsGauge, agent.Pool, "free"}] += max(0, agent.Profile.Slots-agent.Busy)
		} else if agent.Online {
			state = "paused"
		}
		values[series{agentsGauge, agent.Pool, state}]++
		values[series{slotsGauge, agent.Pool, "busy"}] += agent.Busy
	}
	for s, value := range values {
		to <- prometheus.MustNewConstMetric(s.gauge, prometheus.GaugeValue, float64(value), s.pool, s.label)
	}
}
