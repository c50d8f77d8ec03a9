// Package findings sums up a job's reports, for policies to decide on.
//
// A report that cannot be read whole is a Problem, and withholds the figures
// of its kind: those of the rest could look better than the truth.
package findings

import "github.com/opencontainers/go-digest"

// Kind is what a pipeline says that a report is.
type Kind string

// The kinds that are read.
const (
	KindJUnit    Kind = "junit"
	KindCoverage Kind = "coverage"
	KindSARIF    Kind = "sarif"
	KindSBOM     Kind = "sbom"
)

// Summary is what a job's reports say. Tests, Coverage and SARIF are each nil
// without a report of their kind, or if any of those is unreadable.
type Summary struct {
	Tests      *Tests    `json:"tests,omitempty"`
	Coverage   *Coverage `json:"coverage,omitempty"`
	SARIF      *Levels   `json:"sarif,omitempty"`
	SBOMs      []SBOM    `json:"sboms,omitempty"`
	Unreadable []Problem `json:"unreadable,omitempty"`
}

// Tests counts tests by outcome. Total is the sum of the others.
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
	// Percent is rounded down to hundredths, and 0 when Total is.
	Percent float64 `json:"percent"`
}

// Levels counts SARIF results by level.
type Levels struct {
	Errors   int `json:"errors"`
	Warnings int `json:"warnings"`
	Notes    int `json:"notes"`
}

// SBOM identifies a bill of materials.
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
