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

// sourceTree is a project in git with many files, of about 1 KB each and 50 to a
// folder. Each of its jobs sees them all.
type sourceTree struct {
	*testEnv
	name  string
	edits int
}

// sourcePath returns the path of a sourceTree's file number i.
func sourcePath(i int) string { return fmt.Sprintf("src/%d/%d/file%d.txt", i/2500, i/50%50, i) }

// sourceText returns about 1 KB of text, whose first line is the label.
func sourceText(label string) string {
	return label + "\n" + strings.Repeat("A line that stands in for code, and is as long.\n", 20)
}

// newSourceTree returns a project with that many files, committed and checked out.
func newSourceTree(b *testing.B, files int) *sourceTree {
	tree := &sourceTree{testEnv: newBenchEnv(b), name: thousands(files) + " files"}
	tree.writePipeline(fmt.Sprintf(`  plain: {run: head -n 1 %[1]s}
  mounted: {run: head -n 1 %[1]s, caches: {build: /cache}}
  count: {run: find src -type f | wc -l}
`, sourcePath(0)))

	// `git add` would write a loose object for each file, and take far longer.
	stream, err := os.Create(filepath.Join(tree.dir, "stream"))
	must(b, err)
	defer stream.Close()
	writer := bufio.NewWriter(stream)
	_, _ = writer.WriteString("commit refs/heads/main\ncommitter test <test@example.com> 0 +0000\ndata 0\n")
	add := func(path, text string) {
		_, _ = fmt.Fprintf(writer, "M 644 inline %s\ndata %d\n%s", path, len(text), text)
	}
	add("ingot.yml", tree.read("ingot.yml"))
	for i := range files {
		add(sourcePath(i), sourceText(fmt.Sprint("file ", i)))
	}
	must(b, writer.Flush())
	tree.runTool("sh", "-ec", `git init --initial-branch main; git fast-import <"$0"; rm "$0"; `+
		`git -c checkout.workers=0 reset --hard`, stream.Name())

	// git reads a file again for as long as the file is no older than the index, so the index is written later.
	syscall.Sync()
	time.Sleep(3 * time.Second)
	tree.runTool("git", "update-index", "--refresh", "--force-write-index")
	return tree
}

// edit changes one file, and returns what the jobs then print.
func (t *sourceTree) edit() string {
	t.edits++
	label := fmt.Sprintf("edit %d.", t.edits)
	t.write(sourcePath(0), sourceText(label))
	return label
}

// gitStatus times `git status`, which is the yardstick for reading a tree.
func (t *sourceTree) gitStatus() seconds {
	took, _, _ := timeCommand(t.t, t.tool("git", "status"))
	return took
}

// first times the first run in the home, which also starts the daemon.
func (t *sourceTree) first() seconds {
	took, _ := t.timeExecuted(1, "plain")
	return took
}

// unchanged times a run that finds its job cached.
func (t *sourceTree) unchanged() seconds { return t.timeCached(1, "plain") }

// edited returns a function that edits a file, and times the run of the job after that.
func (t *sourceTree) edited(job string) func() seconds {
	return func() seconds {
		label := t.edit()
		took, display := t.timeExecuted(1, job)
		if !strings.Contains(display, label) {
			t.t.Fatalf("the job did not see %q:\n%s", label, display)
		}
		return took
	}
}

// unchangedMemory returns the command's peak memory in a run that finds its job cached.
func (t *sourceTree) unchangedMemory() megabytes {
	_, peak := timeAndMemory(t.t, t.command("run", "plain"))
	return peak
}

// editedMemory returns the command's peak memory in a run after an edit.
func (t *sourceTree) editedMemory() megabytes {
	t.edit()
	_, peak := timeAndMemory(t.t, t.command("run", "plain"))
	return peak
}

// BenchmarkFiftyThousandFiles compares runs in a large tree with `git status` in the same tree.
func BenchmarkFiftyThousandFiles(b *testing.B) {
	const git = "`git status`"
	tree := newSourceTree(b, *sourceFiles)
	first := tree.first()
	unchanged := medians(15, tree.unchanged, tree.gitStatus)
	edited := medians(7, tree.edited("plain"), tree.gitStatus)
	// The cache mount's first use is not an edit.
	tree.edited("mounted")()
	mounted := medians(5, tree.edited("mounted"), tree.gitStatus)

	tree.timeRun("count")
	seen := strings.TrimSpace(tree.mustRun("logs", "count"))
	if seen != strconv.Itoa(*sourceFiles) {
		b.Fatalf("a job sees %s files", seen)
	}
	compare(tree.name+", nothing changed", unchanged[0], git, unchanged[1]).atMost(2).print()
	compare(tree.name+", one edited", edited[0], git, edited[1]).atMost(6).print()
	compare(tree.name+", one edited, a job with a cache mount", mounted[0], git, mounted[1]).print()
	compare(tree.name+", the first run", first, git, unchanged[1]).print()
}

// BenchmarkHalfAMillionFiles checks that time and memory grow in proportion when a tree has ten times as many files.
func BenchmarkHalfAMillionFiles(b *testing.B) {
	large := newSourceTree(b, 10**sourceFiles)
	small := newSourceTree(b, *sourceFiles)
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
