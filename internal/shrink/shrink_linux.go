package shrink

import (
	"debug/elf"

	"golang.org/x/sys/unix"
)

// dropCode unmaps code, most of which has run once. It stays in the page cache like any other file.
func dropCode() {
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
