package api

import (
	"net/http"
	"net/url"

	"github.com/opencontainers/go-digest"

	"github.com/ingot-ci/ingot/internal/evidence"
)

// The routes that show what a job has left. Until it has ended, that is nothing.
var (
	ListFiles = method[FileFilter, FileList]("FileService/List", "Up to 500 of a job's artifacts or reports.",
		Admin, Member, Reader)
	GetTests = method[JobRef, Tests]("FileService/Tests",
		"Counts the tests in a job's JUnit reports, and names the first 100 that failed.", Admin, Member, Reader)
	GetProvenance = method[JobRef, Provenance]("FileService/Provenance",
		"Decodes and checks the statement of a job's execution.", Admin, Member, Reader)
	DownloadFile = route(http.MethodGet, "/v1/files",
		"The artifacts of `?run=` and `job=` as a tar archive, or with `reports=true` its reports; with `path=`, one file.", Admin, Member, Reader)
	DownloadEnvelope = route(http.MethodGet, "/v1/envelope", "The signed statement of `?run=` and `job=`.", Admin,
		Member, Reader)
)

// Query is what names the job to a route that is no procedure.
func (j JobRef) Query() url.Values { return url.Values{"run": {j.Run}, "job": {j.Job}} }

// FileFilter selects a job's artifacts, or its reports.
type FileFilter struct {
	JobRef
	Reports bool `json:"reports,omitempty"`
	// Skip counts the files of the pages before.
	Skip int `json:"skip,omitempty"`
}

// File is a file, or with Link a symbolic link, which cannot be downloaded alone.
type File struct {
	Path   string        `json:"path"`
	Size   int64         `json:"size"`
	Digest digest.Digest `json:"digest,omitempty"`
	Link   string        `json:"link,omitempty"`
	// Kinds says as which kinds of report it was collected.
	Kinds []string `json:"kinds,omitempty"`
}

// FileList is a page of files. Total and Bytes are of all pages.
type FileList struct {
	Files []File `json:"files"`
	Total int    `json:"total"`
	Bytes int64  `json:"bytes"`
	// Expired is true where the server has them no more.
	Expired bool `json:"expired,omitempty"`
}

// Tests is what JUnit reports say. Total includes the failed and the skipped.
type Tests struct {
	Total    int          `json:"total"`
	Failed   int          `json:"failed"`
	Skipped  int          `json:"skipped"`
	Failures []FailedTest `json:"failures,omitempty"`
	// Problem says why the counts are not whole, as for a report that cannot be read or has expired.
	Problem string `json:"problem,omitempty"`
}

// FailedTest has the first line of a failure.
type FailedTest struct {
	Test    string `json:"test"`
	Message string `json:"message,omitempty"`
}

// Provenance is a job's signed statement.
type Provenance struct {
	// Execution is nil for a job that has none, or whose statement cannot be read. Unless Verified, it is nobody's word.
	Execution *evidence.Execution `json:"execution,omitempty"`
	Statement digest.Digest       `json:"statement,omitempty"`
	// Key is the ID of the key that the envelope names, and Signer the agent or server whose key that is, if known.
	Key    string `json:"key,omitempty"`
	Signer string `json:"signer,omitempty"`
	// Verified is true if a key that the server trusts has signed it. Problem says why not.
	Verified bool   `json:"verified"`
	Problem  string `json:"problem,omitempty"`
}
