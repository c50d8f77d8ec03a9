//go:build !linux

package daemon

import (
	"context"
	"errors"
	"net"
	"os"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/home"
)

// ErrNeedsLinux is the error of everything that would start a daemon on another system.
var ErrNeedsLinux = fault.Mistake(errors.New("ingot's own daemon needs Linux"),
	"use --host docker://, which is the default, or another machine")

// RuncVersion fails with ErrNeedsLinux.
func RuncVersion(context.Context) (version, path string, err error) { return "", "", ErrNeedsLinux }

// CheckRootless fails with ErrNeedsLinux.
func CheckRootless() error { return ErrNeedsLinux }

func startInBackground(context.Context, home.Home) error { return ErrNeedsLinux }
func sweep(context.Context, home.Home) error             { return ErrNeedsLinux }
func peerPID(net.Conn) int                               { return 0 }
func allocate(file *os.File, size int64) error           { return file.Truncate(size) }
