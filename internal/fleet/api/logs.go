package api

import (
	"net/http"
	"time"

	"github.com/ingot-ci/ingot/job"
)

// The routes that show a job's log.
var (
	GetLog = method[WatchRequest, Log]("LogService/Get", "Lists the parts of a job's log, and their sizes.", Admin,
		Member, Reader)
	ReadLog = method[LogWindow, Lines]("LogService/Read", "Up to 5,000 lines or 1 MiB of one part.", Admin, Member,
		Reader)
	SearchLog   = method[Search, Matches]("LogService/Search", "Finds up to 200 lines.", Admin, Member, Reader)
	DownloadLog = route(http.MethodGet, "/v1/log",
		"The log of `?run=` and `job=` as it was printed; with `part=`, only that.", Admin, Member, Reader)
)

// Log is the outline of what a job has printed.
type Log struct {
	// Parts has the steps of each attempt in order, and then the services. It is empty until the job has had its turn.
	Parts []LogPart `json:"parts"`
	// Ended is true once nothing will change.
	Ended   bool   `json:"ended,omitempty"`
	Version string `json:"version"`
}

// LogPart is the log of one step in one attempt, or that of a service.
type LogPart struct {
	// ID is of letters, digits and hyphens. It and the numbers of lines stay the same when the job ends.
	ID   string `json:"id"`
	Name string `json:"name"`
	// Attempt counts from 1, and Step from 0. Both are 0 for a service.
	Attempt int  `json:"attempt,omitempty"`
	Step    int  `json:"step"`
	Service bool `json:"service,omitempty"`
	// Status may also be Pending or Running.
	Status   job.Status    `json:"status"`
	Cached   bool          `json:"cached,omitempty"`
	Allowed  bool          `json:"allowed,omitempty"`
	ExitCode int           `json:"exit_code,omitempty"`
	Started  time.Time     `json:"started,omitzero"`
	Duration time.Duration `json:"duration_ns,omitempty"`
	Bytes    int64         `json:"bytes"`
	// Lines includes a last one without a line feed, which grows while the step runs.
	Lines int64 `json:"lines"`
	// Expired is true where the server has its text no more.
	Expired bool `json:"expired,omitempty"`
}

// LogWindow selects lines of a part.
type LogWindow struct {
	JobRef
	Part string `json:"part"`
	// From counts from 1. With 0, it is the last lines that are wanted.
	From int64 `json:"from,omitempty"`
	// Count is 1,000 by default.
	Count int `json:"count,omitempty"`
}

// MaxLine is how many bytes of a Line are given: its first, or of one that redraws itself, its last states.
const MaxLine = 4096

// Line is one of a log, with its colour codes and carriage returns, but without its end.
type Line struct {
	Number int64  `json:"number"`
	Text   string `json:"text"`
	// Cut counts the bytes that are left out after Text.
	Cut int64 `json:"cut,omitempty"`
}

// Lines is a LogWindow's. Total counts those of the whole part.
type Lines struct {
	Lines []Line `json:"lines"`
	Total int64  `json:"total"`
}

// Search is for plain text, whatever its case and colours, in all parts of a job's log.
type Search struct {
	JobRef
	Text string `json:"text"`
	// Part and After are those of the Next of an earlier answer, to go on from there.
	LogPlace
}

// LogPlace is the place after a line.
type LogPlace struct {
	Part  string `json:"part,omitempty"`
	After int64  `json:"after,omitempty"`
}

// Match is a line that was found. Text is some of it around the match, without colour codes.
type Match struct {
	Part   string `json:"part"`
	Number int64  `json:"number"`
	Text   string `json:"text"`
}

// Matches is in the order of the log. Next is nil if the search has come to its end.
type Matches struct {
	Matches []Match   `json:"matches"`
	Next    *LogPlace `json:"next,omitempty"`
}
