package system

import (
	"runtime"
	"sync"
	"testing"
	"weak"
)

func TestReleaseMemoryFreesPooledBuffers(t *testing.T) {
	var pool sync.Pool
	buffer := new([1 << 16]byte)
	pooled := weak.Make(buffer)
	pool.Put(buffer)

	ReleaseMemory()

	if pooled.Value() != nil {
		t.Error("the pool still holds its buffer")
	}
	runtime.KeepAlive(&pool)
}
