package proctree

import (
	"bytes"
	"io"
	"time"
)

// A process outside the tree may have been handed the pipe, as an SSH master is.
// So once the tree is gone, the pipe has only this much more time and data.
const (
	lastWait  = 2 * time.Second
	lastBytes = 2 << 20
)

// relay copies a pipe to its end, or until soon after over is closed. The caller then closes the pipe.
func relay(w io.Writer, pipe io.Reader, over <-chan struct{}) error {
	chunks := make(chan []byte)
	stop := make(chan struct{})
	defer close(stop)
	go readChunks(pipe, chunks, stop)
	var giveUp <-chan time.Time
	for wait, left := lastWait, lastBytes; wait > 0 && left > 0; {
		began := time.Now()
		if over == nil {
			giveUp = time.After(wait)
		}
		select {
		case <-over:
			over = nil
		case <-giveUp:
			return nil
		case chunk, open := <-chunks:
			if !open {
				return nil
			}
			// The time that a slow writer takes does not count, or it would lose the last lines.
			if over == nil {
				wait = wait - time.Since(began)
				left = left - len(chunk)
			}
			if _, err := w.Write(chunk); err != nil {
				return err
			}
		}
	}
	return nil
}

func readChunks(pipe io.Reader, chunks chan<- []byte, stop <-chan struct{}) {
	defer close(chunks)
	for buffer := make([]byte, 64<<10); ; {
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
