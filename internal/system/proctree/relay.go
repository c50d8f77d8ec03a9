package proctree

import (
	"bytes"
	"io"
	"time"
)

// A process outside the tree, such as an SSH master, may have been handed the pipe and keep it open. So once the tree
// is gone, the pipe is read only for this much more time and data.
const (
	maxDrainTime  = 2 * time.Second
	maxDrainBytes = 2 << 20
)

// relay copies a pipe to w until the pipe ends, or until soon after treeGone is closed. The caller then closes the
// pipe.
func relay(w io.Writer, pipe io.Reader, treeGone <-chan struct{}) error {
	chunks := make(chan []byte)
	stop := make(chan struct{})
	defer close(stop)
	go readChunks(pipe, chunks, stop)

	for {
		select {
		case <-treeGone:
			return drain(w, chunks)
		case chunk, open := <-chunks:
			if !open {
				return nil
			}
			if _, err := w.Write(chunk); err != nil {
				return err
			}
		}
	}
}

// drain copies the remaining chunks to w, within maxDrainTime and maxDrainBytes.
func drain(w io.Writer, chunks <-chan []byte) error {
	timeLeft := maxDrainTime
	bytesLeft := maxDrainBytes
	for timeLeft > 0 && bytesLeft > 0 {
		began := time.Now()
		select {
		case <-time.After(timeLeft):
			return nil
		case chunk, open := <-chunks:
			if !open {
				return nil
			}
			// Only the wait for a chunk counts. If the write did too, a slow writer would lose the last lines.
			timeLeft -= time.Since(began)
			bytesLeft -= len(chunk)
			if _, err := w.Write(chunk); err != nil {
				return err
			}
		}
	}
	return nil
}

// readChunks sends what it reads to chunks, and closes that channel when the pipe ends or stop is closed.
func readChunks(pipe io.Reader, chunks chan<- []byte, stop <-chan struct{}) {
	const bufferSize = 64 << 10
	defer close(chunks)
	buffer := make([]byte, bufferSize)
	for {
		n, err := pipe.Read(buffer)
		if n > 0 {
			select {
			case chunks <- bytes.Clone(buffer[:n]):
			case <-stop:
				return
			}
		}
		if err != nil {
			return
		}
	}
}
