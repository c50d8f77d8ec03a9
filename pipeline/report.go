package pipeline

import (
	"cmp"
	"slices"
)

// reportKeys lists the keys of a job's `reports`, which are the kinds of report.
var reportKeys = keyTable[[]Report]{what: "reports", keys: []keyEntry[[]Report]{
	reportKey(ReportJUnit),
	reportKey("coverage"),
	reportKey("sarif"),
	reportKey("sbom"),
	reportKey("files"),
}}

// reportKey returns the entry for one kind of report. It keeps the reports sorted by kind.
func reportKey(kind ReportKind) keyEntry[[]Report] {
	return keyEntry[[]Report]{
		name:   string(kind),
		schema: scalarListSchema,
		doc:    "Globs of the reports of this kind.",
		decode: func(d *decoder, value *node, reports *[]Report) {
			*reports = append(*reports, Report{Kind: kind, Globs: d.decodeGlobs(value, "reports")})
			slices.SortFunc(*reports, func(a, b Report) int { return cmp.Compare(a.Kind, b.Kind) })
		},
	}
}
