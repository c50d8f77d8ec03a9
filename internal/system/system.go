// Package system holds the calls that Unix and Windows spell differently.
package system

// Identity tells files apart: the hard links of one file have equal identities. It is zero where the system gives
// none.
type Identity struct {
	Device, Inode uint64
}
