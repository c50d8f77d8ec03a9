package pipeline

import (
	"cmp"
	"fmt"
	"path"
	"slices"
)

// cacheKeys lists the keys of the long form of a cache mount.
var cacheKeys = keyTable[Cache]{what: "a cache", keys: []keyEntry[Cache]{
	{
		name:   "path",
		schema: scalarSchema,
		doc:    "The folder to keep.",
		decode: func(d *decoder, value *node, cache *Cache) {
			cache.Path = d.decodeMountPath(value, "a cache's path")
		},
	},
	{
		name:   "sharing",
		schema: enumOf("shared", "locked"),
		doc:    "Whether jobs may use it at the same time.",
		decode: func(d *decoder, value *node, cache *Cache) {
			cache.Locked = d.decodeChoice(value, "sharing", "shared", "locked") == "locked"
		},
	},
}}

// decodeCaches returns a job's cache mounts sorted by name, which is also the order in which they are locked.
func (d *decoder) decodeCaches(mapping *node) []Cache {
	var caches []Cache
	nameByPath := map[string]string{}
	for _, pair := range d.decodePairs(mapping, "caches") {
		cache := d.decodeCache(pair)
		if cache.Path == "" {
			continue
		}
		if other, taken := nameByPath[cache.Path]; taken {
			d.fail(pair.value.pos, fmt.Sprintf("the caches %q and %q are both at %s", other, cache.Name, cache.Path),
				"remove one, or set an inherited one to null")
			continue
		}
		nameByPath[cache.Path] = cache.Name
		caches = append(caches, cache)
	}
	slices.SortFunc(caches, func(a, b Cache) int { return cmp.Compare(a.Name, b.Name) })
	return caches
}

// decodeCache reads a name with a path, or with a mapping of cacheKeys. A null, which removes an inherited cache
// mount, gives no Path.
func (d *decoder) decodeCache(pair keyValue) Cache {
	cache := Cache{Name: d.decodeName(pair.key, "a cache's name")}
	switch pair.value.kind {
	case nullNode:
	case mapNode:
		cacheKeys.decode(d, pair.value, &cache)
		if pair.value.get("path") == nil {
			d.fail(pair.key.pos, fmt.Sprintf("cache %q has no path", cache.Name), "add `path:` with the folder to keep")
		}
	default:
		cache.Path = d.decodeMountPath(pair.value, "a cache's path")
	}
	return cache
}

// checkOutputsOutsideCaches refuses an artifact or report that lies in a cache mount. The cache is no longer mounted
// when artifacts and reports are collected.
func (d *decoder) checkOutputsOutsideCaches(job *Job) {
	if len(job.Caches) == 0 {
		return
	}
	nameByPath := map[string]string{}
	for _, cache := range job.Caches {
		nameByPath[cache.Path] = cache.Name
	}
	globs := slices.Clone(job.Artifacts)
	for _, report := range job.Reports {
		globs = append(globs, report.Globs...)
	}

	for _, glob := range globs {
		if name, found := enclosingCache(nameByPath, path.Join(Workspace, glob.Value)); found {
			message := fmt.Sprintf("%q lies in the cache %q, which holds no artifact or report", glob.Value, name)
			d.fail(glob.Pos, message, "copy the file out of the cache in the last step, and name the copy")
		}
	}
}

// enclosingCache returns the name of the innermost cache mount at or above an absolute path.
func enclosingCache(nameByPath map[string]string, file string) (name string, found bool) {
	for folder := file; folder != "/"; folder = path.Dir(folder) {
		if name, found := nameByPath[folder]; found {
			return name, true
		}
	}
	return "", false
}
