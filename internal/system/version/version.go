// Package version says which ingot this is. Nothing here may enter a cache key.
package version

import (
	"debug/elf"
	"runtime/debug"
	"sync"

	"github.com/opencontainers/go-digest"

	// go-digest computes only the hashes that are linked in.
	_ "crypto/sha256"
)

// release is set by the linker.
var release string

// Release returns the version that users see.
func Release() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

// BuildKit returns the version of the embedded BuildKit.
func BuildKit() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, module := range info.Deps {
			if module.Path == "github.com/moby/buildkit" {
				return module.Version
			}
		}
	}
	return "unknown"
}

// Build returns a name that differs between any two binaries, also between two builds of one release.
var Build = sync.OnceValue(func() string {
	var id []byte
	if file, err := elf.Open("/proc/self/exe"); err == nil {
		defer file.Close()
		if section := file.Section(".note.go.buildid"); section != nil {
			id, _ = section.Data()
		}
	}
	return Release() + "+" + digest.FromBytes(id).Encoded()[:12]
})
