package stock

import (
	"bytes"
	"slices"
	"testing"

	"github.com/ingot-ci/ingot/internal/daemon"
)

func FuzzStepStream(f *testing.F) {
	f.Add([]byte("left over"), []byte("output \x1eMA"), []byte("A=1\n"), uint8(3))
	f.Fuzz(func(t *testing.T, before, output, env []byte, size uint8) {
		const mark = "\x1eMARK"
		if bytes.Contains(slices.Concat(before, []byte{0}, output, []byte{0}, env), []byte(mark)) {
			return
		}
		var got []byte
		var exit *daemon.Exit
		started := false
		stream := newStepStream(mark, func(report daemon.StepReport) error {
			got = append(got, report.Output...)
			exit = report.Exit
			started = started || report.Started
			return nil
		})

		parts := [][]byte{before, output, []byte("7"), env, nil, nil, []byte("late")}
		written := bytes.Join(parts, []byte(mark))
		for piece := range slices.Chunk(written, int(size)+1) {
			stream.write(piece)
		}
		<-stream.ended

		if !started || !bytes.Equal(got, output) {
			t.Errorf("started is %t, and the output is %q", started, got)
		}
		if exit == nil || exit.Code != 7 || !bytes.Equal(exit.Env, env[:min(len(env), daemon.MaxExport)]) {
			t.Errorf("the exit is %+v", exit)
		}
	})
}
