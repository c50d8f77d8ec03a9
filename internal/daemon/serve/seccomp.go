package serve

import (
	"runtime"
	"slices"
	"sync"

	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"
)

// hasX32 reports whether the kernel serves the x32 ABI, as few do.
var hasX32 = sync.OnceValue(func() bool {
	const x32Bit = 0x40000000
	if runtime.GOARCH != "amd64" {
		return false
	}
	_, _, errno := unix.RawSyscall(x32Bit|unix.SYS_GETPID, 0, 0, 0)
	return errno == 0
})

// narrowSeccomp leaves out an ABI that nothing here can use. runc compiles the
// filter for each step, and a third of that work would be for x32. The filter
// refuses every call of an ABI that it does not list, so it only gets stricter.
func narrowSeccomp(spec *specs.Spec) {
	if filter := spec.Linux.Seccomp; filter != nil && !hasX32() {
		filter.Architectures = slices.DeleteFunc(slices.Clone(filter.Architectures),
			func(arch specs.Arch) bool { return arch == specs.ArchX32 })
	}
}
