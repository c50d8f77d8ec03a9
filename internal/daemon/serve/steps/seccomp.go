package steps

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

// narrowSeccomp removes the x32 ABI from a container's seccomp filter, unless the kernel serves that ABI. runc
// compiles the filter for each step, and a third of that work would be for x32. The filter refuses every call of an
// ABI that it does not list, so it only gets stricter.
func narrowSeccomp(spec *specs.Spec) {
	filter := spec.Linux.Seccomp
	if filter == nil || hasX32() {
		return
	}
	isX32 := func(arch specs.Arch) bool { return arch == specs.ArchX32 }
	filter.Architectures = slices.DeleteFunc(slices.Clone(filter.Architectures), isX32)
}
