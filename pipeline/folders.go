package pipeline

import (
	"cmp"
	"fmt"
	"path"
	"slices"
)

var reportsShape = shape[[]Report]{name: "reports", fields: []field[[]Report]{
	reportField(ReportJUnit), reportField("coverage"), reportField("sarif"), reportField("sbom"), reportField("files"),
}}

func reportField(kind ReportKind) field[[]Report] {
	return field[[]Report]{string(kind), texts, "Globs of the reports of this kind.",
		func(d *decoder, n *node, reports *[]Report) {
			*reports = append(*reports, Report{kind, d.globs(n, "reports")})
			slices.SortFunc(*reports, func(a, b Report) int { return cmp.Compare(a.Kind, b.Kind) })
		}}
}

var cacheShape = shape[Cache]{name: "a cache", fields: []field[Cache]{
	{
		"path", scalar, "The folder to keep.",
		func(d *decoder, n *node, c *Cache) { c.Path = d.mountPath(n, "a cache's path") },
	},
	{"sharing", oneOf("shared", "locked"), "Whether jobs may use it at the same time.",
		func(d *decoder, n *node, c *Cache) {
			c.Locked = d.choice(n, "sharing", "shared", "locked") == "locked"
		}},
}}

// caches returns them sorted by name, which is also the order of locking.
func (d *decoder) caches(n *node) []Cache {
	var caches []Cache
	owners := map[string]string{}
	for _, p := range d.pairs(n, "caches") {
		var cache Cache
		cache.Name = d.name(p.key, "a cache's name")
		switch p.value.kind {
		case nullNode:
		case mapNode:
			cacheShape.decode(d, p.value, &cache)
			if p.value.get("path") == nil {
				d.fail(p.key.pos, fmt.Sprintf("cache %q has no path", cache.Name),
					"add `path:` with the folder to keep")
			}
		default:
			cache.Path = d.mountPath(p.value, "a cache's path")
		}
		if owner, taken := owners[cache.Path]; taken {
			d.fail(p.value.pos, fmt.Sprintf("the caches %q and %q are both at %s", owner, cache.Name, cache.Path),
				"remove one, or set an inherited one to null")
		} else if cache.Path != "" {
			owners[cache.Path] = cache.Name
			caches = append(caches, cache)
		}
	}
	slices.SortFunc(caches, func(a, b Cache) int { return cmp.Compare(a.Name, b.Name) })
	return caches
}

// checkCachedOutputs refuses an artifact or report that lies in a cache,
// which is no longer mounted when they are collected.
func (d *decoder) checkCachedOutputs(job *Job) {
	if len(job.Caches) == 0 {
		return
	}
	names := map[string]string{}
	for _, cache := range job.Caches {
		names[cache.Path] = cache.Name
	}
	globs := slices.Clone(job.Artifacts)
	for _, report := range job.Reports {
		globs = append(globs, report.Globs...)
	}
	for _, glob := range globs {
		for folder := path.Join(Workspace, glob.Value); folder != "/"; folder = path.Dir(folder) {
			if name, cached := names[folder]; cached {
				d.fail(glob.Pos,
					fmt.Sprintf("%q lies in the cache %q, which holds no artifact or report", glob.Value, name),
					"copy the file out of the cache in the last step, and name the copy")
				break
			}
		}
	}
}
