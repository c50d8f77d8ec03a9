//go:build !linux

package shrink

func dropCode() {}
