// Package system holds the calls that Unix and Windows spell differently.
package system

// Identity is the same for the hard links of one file. It is zero where that is not known.
type Identity struct {
	Device, Inode uint64
}
