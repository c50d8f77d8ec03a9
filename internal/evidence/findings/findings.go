// Package findings summarises a job's reports of tests, coverage and static analysis, and its SBOMs, for policies
// to decide on.
//
// A report that cannot be read completely is listed as a Problem, and the summary then has no figures for that kind
// of report. Figures from the other reports alone could look better than the truth.
package findings

import "github.com/opencontainers/go-digest"

// Kind is the type of a report, as the pipeline declares it.
type Kind string

// The kinds of report that a Reader reads.
const (
	KindJUnit    Kind = "junit"
	KindCoverage Kind = "coverage"
	KindSARIF    Kind = "sarif"
	KindSBOM     Kind = "sbom"
)

// Summary holds the figures of a job's reports. Tests, Coverage and SARIF are each nil if the job has no report of
// that kind, or if any report of that kind is unreadable.
type Summary struct {
	Tests      *Tests    `json:"tests,omitempty"`
	Coverage   *Coverage `json:"coverage,omitempty"`
	SARIF      *Levels   `json:"sarif,omitempty"`
	SBOMs      []SBOM    `json:"sboms,omitempty"`
	Unreadable []Problem `json:"unreadable,omitempty"`
}

// Tests counts tests by outcome. Total is the sum of the other fields.
type Tests struct {
	Total   int `json:"total"`
	Passed  int `json:"passed"`
	Failed  int `json:"failed"`
	Skipped int `json:"skipped"`
}

// Coverage counts lines, or the statements of a Go profile.
type Coverage struct {
	Covered int `json:"covered"`
	Total   int `json:"total"`
	// Percent is rounded down to hundredths, and is 0 if Total is 0.
	Percent float64 `json:"percent"`
}

// Levels counts SARIF results by level.
type Levels struct {
	Errors   int `json:"errors"`
	Warnings int `json:"warnings"`
	Notes    int `json:"notes"`
}

// SBOM identifies a software bill of materials.
type SBOM struct {
	Path string `json:"path"`
	// Digest is the SHA-256 of the file's bytes.
	Digest digest.Digest `json:"digest"`
	// Format is "spdx", "cyclonedx", or "" for another well-formed document.
	Format string `json:"format"`
}

// Problem is a report that could not be read.
type Problem struct {
	Path  string `json:"path"`
	Cause string `json:"cause"`
}
