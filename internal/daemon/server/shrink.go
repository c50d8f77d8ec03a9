package server

import (
	"debug/elf"
	"runtime"
	"runtime/debug"

	"golang.org/x/sys/unix"
)

// shrink gives back what an idle daemon does not need. Most of that is code that
// has run once, which then stays in the page cache like that of any other file.
func shrink() {
	// Pooled buffers outlast one collection.
	runtime.GC()
	debug.FreeOSMemory()
	self, err := elf.Open("/proc/self/exe")
	if err != nil {
		return
	}
	defer self.Close()
	for _, segment := range self.Progs {
		// In a program that is not relocated, these pages are the file's own, and at that address.
		if self.Type == elf.ET_EXEC && segment.Type == elf.PT_LOAD && segment.Flags == elf.PF_R|elf.PF_X {
			_, _, _ = unix.Syscall(unix.SYS_MADVISE, uintptr(segment.Vaddr), uintptr(segment.Filesz), unix.MADV_DONTNEED)
		}
	}
}
