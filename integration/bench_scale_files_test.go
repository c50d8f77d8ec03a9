package integration

import (
	"bufio"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

var sourceFiles = flag.Int("files", 50_000, "give the benchmarks of source this many files, and ten times as many")

// tree is a project in git with many files, of about 1 KB each and 50 to a
// folder. Each of its jobs sees them all.
type tree struct {
	*site
	name  string
	edits int
}

func sourcePath(i int) string { return fmt.Sprintf("src/%d/%d/file%d.txt", i/2500, i/50%50, i) }

func sourceText(label string) string {
	return label + "\n" + strings.Repeat("A line that stands in for code, and is as long.\n", 20)
}

func newTree(b *testing.B, files int) *tree {
	t := &tree{site: newBenchSite(b), name: thousands(files) + " files"}
	t.pipeline(fmt.Sprintf(`  plain: {run: head -n 1 %[1]s}
  mounted: {run: head -n 1 %[1]s, caches: {build: /cache}}
  count: {run: find src -type f | wc -l}
`, sourcePath(0)))

	// `git add` would write a loose object for each file, and take far longer.
	stream, err := os.Create(filepath.Join(t.dir, "stream"))
	must(b, err)
	defer stream.Close()
	w := bufio.NewWriter(stream)
	_, _ = w.WriteString("commit refs/heads/main\ncommitter test <test@example.com> 0 +0000\ndata 0\n")
	add := func(path, text string) { _, _ = fmt.Fprintf(w, "M 644 inline %s\ndata %d\n%s", path, len(text), text) }
	add("ingot.yml", t.read("ingot.yml"))
	for i := range files {
		add(sourcePath(i), sourceText(fmt.Sprint("file ", i)))
	}
	must(b, w.Flush())
	t.runTool("sh", "-ec", `git init --initial-branch main; git fast-import <"$0"; rm "$0"; git -c checkout.workers=0 reset --hard`, stream.Name())

	// git reads a file again while it is as young as the index.
	syscall.Sync()
	time.Sleep(3 * time.Second)
	t.runTool("git", "update-index", "--refresh", "--force-write-index")
	return t
}

// edit changes one file, and returns what the jobs then print.
func (t *tree) edit() string {
	t.edits++
	label := fmt.Sprintf("edit %d.", t.edits)
	t.write(sourcePath(0), sourceText(label))
	return label
}

func (t *tree) gitStatus() seconds {
	took, _, _ := timeCommand(t.t, t.tool("git", "status"))
	return took
}

// first is the first run in a home, so it also starts the daemon.
func (t *tree) first() seconds {
	took, _ := t.timeExecuted(1, "plain")
	return took
}

func (t *tree) unchanged() seconds { return t.timeCached(1, "plain") }

func (t *tree) edited(job string) func() seconds {
	return func() seconds {
		label := t.edit()
		took, display := t.timeExecuted(1, job)
		if !strings.Contains(display, label) {
			t.t.Fatalf("the job did not see %q:\n%s", label, display)
		}
		return took
	}
}

func (t *tree) unchangedMemory() megabytes {
	_, peak := timeAndMemory(t.t, t.command("run", "plain"))
	return peak
}

func (t *tree) editedMemory() megabytes {
	t.edit()
	_, peak := timeAndMemory(t.t, t.command("run", "plain"))
	return peak
}

func BenchmarkFiftyThousandFiles(b *testing.B) {
	const git = "`git status`"
	t := newTree(b, *sourceFiles)
	first := t.first()
	unchanged := medians(15, t.unchanged, t.gitStatus)
	edited := medians(7, t.edited("plain"), t.gitStatus)
	// The cache mount's first use is not an edit.
	t.edited("mounted")()
	mounted := medians(5, t.edited("mounted"), t.gitStatus)

	t.timeRun("count")
	if seen := strings.TrimSpace(t.ok("logs", "count")); seen != strconv.Itoa(*sourceFiles) {
		b.Fatalf("a job sees %s files", seen)
	}
	compare(t.name+", nothing changed", unchanged[0], git, unchanged[1]).atMost(2).print()
	compare(t.name+", one edited", edited[0], git, edited[1]).atMost(6).print()
	compare(t.name+", one edited, a job with a cache mount", mounted[0], git, mounted[1]).print()
	compare(t.name+", the first run", first, git, unchanged[1]).print()
}

func BenchmarkHalfAMillionFiles(b *testing.B) {
	large := newTree(b, 10**sourceFiles)
	small := newTree(b, *sourceFiles)
	first := medians(1, large.first, small.first)
	// What the first runs wrote would reach the disk during the next ones.
	syscall.Sync()
	unchanged := medians(5, large.unchanged, small.unchanged)
	unchangedMemory := medians(3, large.unchangedMemory, small.unchangedMemory)
	edited := medians(3, large.edited("plain"), small.edited("plain"))
	editedMemory := medians(3, large.editedMemory, small.editedMemory)

	compare(large.name+", nothing changed", unchanged[0], small.name, unchanged[1]).atMost(12).print()
	compare(large.name+", nothing changed: the CLI's memory", unchangedMemory[0], small.name, unchangedMemory[1]).
		atMost(12).print()
	compare(large.name+", one edited", edited[0], small.name, edited[1]).atMost(12).print()
	compare(large.name+", one edited: the CLI's memory", editedMemory[0], small.name, editedMemory[1]).
		atMost(12).print()
	compare(large.name+", the first run", first[0], small.name, first[1]).print()
}
