package mtimes

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ingot-ci/ingot/internal/store/archive"
)

// source maps the names of files to their content. Content that starts with "-> " is the target of a link.
type source map[string]string

var compile = Step{Name: "compile", Recipe: "gcc", Variables: "debug"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newMount(t *testing.T) Mount {
	return Mount{Data: t.TempDir(), Ledger: filepath.Join(t.TempDir(), "ledger")}
}

// deliver returns a new workspace with the files as BuildKit unpacks them.
func deliver(t *testing.T, files source) string {
	workspace := t.TempDir()
	for name, content := range files {
		path := filepath.Join(workspace, name)
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			must(t, os.Symlink(target, path))
		} else {
			must(t, os.WriteFile(path, []byte(content), 0o644))
		}
		epoch := unix.NsecToTimespec(archive.Epoch.UnixNano())
		must(t, unix.UtimesNanoAt(unix.AT_FDCWD, path, []unix.Timespec{epoch, epoch}, unix.AT_SYMLINK_NOFOLLOW))
	}
	return workspace
}

// runStep runs a step that leaves an output in the mount. It returns the files that the step saw as newer than all
// earlier outputs, which are those that make would rebuild from.
func runStep(t *testing.T, mount Mount, step Step, workspace string) []string {
	t.Helper()
	start := time.Now().UnixNano()
	use, err := Begin(t.Context(), workspace, step, []Mount{mount})
	must(t, err)
	files, err := listFiles(t.Context(), workspace)
	must(t, err)
	must(t, os.WriteFile(filepath.Join(mount.Data, "output"), nil, 0o644))
	must(t, use.End(t.Context(), workspace))

	var newer []string
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if files[name].stat.Mtime >= start {
			newer = append(newer, strings.TrimPrefix(name, "/"))
		}
	}
	return newer
}

func expectNewer(t *testing.T, got []string, want string) {
	t.Helper()
	if !slices.Equal(got, strings.Fields(want)) {
		t.Errorf("the files that outdate the cache are %q, want %q", got, want)
	}
}

func TestWhichFilesOutdateTheCache(t *testing.T) {
	const all = "Makefile a.c link sub/b.c"
	for name, test := range map[string]struct {
		edits   source
		removed string
		step    Step
		want    string
	}{
		"no change":            {step: compile},
		"an edit":              {step: compile, edits: source{"sub/b.c": "edited"}, want: "sub/b.c"},
		"a new file":           {step: compile, edits: source{"c.c": "new"}, want: "c.c"},
		"a removed file":       {step: compile, removed: "a.c", want: "Makefile link sub/b.c"},
		"an edited makefile":   {step: compile, edits: source{"Makefile": "edited"}, want: all},
		"a link that is moved": {step: compile, edits: source{"link": "-> sub/b.c"}, want: all},
		"another recipe":       {step: Step{Name: "compile", Recipe: "clang", Variables: "debug"}, want: all},
		"other variables":      {step: Step{Name: "compile", Recipe: "gcc", Variables: "release"}, want: all},
		"another step":         {step: Step{Name: "test", Recipe: "make test", Variables: "debug"}},
		"another step with fewer files": {
			step: Step{Name: "test", Recipe: "make test", Variables: "debug"}, removed: "a.c",
		},
	} {
		t.Run(name, func(t *testing.T) {
			mount := newMount(t)
			files := source{"Makefile": "rules", "a.c": "a", "sub/b.c": "b", "link": "-> a.c"}
			expectNewer(t, runStep(t, mount, compile, deliver(t, files)), "")

			maps.Copy(files, test.edits)
			delete(files, test.removed)
			expectNewer(t, runStep(t, mount, test.step, deliver(t, files)), test.want)
			// The cache now matches these files.
			expectNewer(t, runStep(t, mount, test.step, deliver(t, files)), "")
		})
	}
}

func TestAnEditThatIsUndoneOutdatesTheCacheAgain(t *testing.T) {
	mount := newMount(t)
	runStep(t, mount, compile, deliver(t, source{"a.c": "first"}))
	runStep(t, mount, compile, deliver(t, source{"a.c": "second"}))
	expectNewer(t, runStep(t, mount, compile, deliver(t, source{"a.c": "first"})), "a.c")
}

func TestSourceThatAStepOverwroteOutdatesTheCache(t *testing.T) {
	mount := newMount(t)
	files := source{"a.c": "a", "version.h": "unknown"}
	workspace := deliver(t, files)
	use, err := Begin(t.Context(), workspace, compile, []Mount{mount})
	must(t, err)
	must(t, os.WriteFile(filepath.Join(workspace, "version.h"), []byte("1.0"), 0o644))
	must(t, use.End(t.Context(), workspace))

	expectNewer(t, runStep(t, mount, compile, deliver(t, files)), "version.h")
}

func TestNothingIsTrustedWithoutASoundLedger(t *testing.T) {
	for name, spoil := range map[string]func(mount Mount) error{
		"missing": func(mount Mount) error { return os.Remove(mount.Ledger) },
		"damaged": func(mount Mount) error { return os.Truncate(mount.Ledger, 20) },
		"left by a daemon that was killed": func(mount Mount) error {
			stored := readTrustedLedger(mount.Ledger)
			stored.Running = 1
			stored.Process = "an earlier daemon"
			return stored.write(mount)
		},
	} {
		t.Run(name, func(t *testing.T) {
			mount := newMount(t)
			files := source{"a.c": "a", "b.c": "b"}
			runStep(t, mount, compile, deliver(t, files))
			must(t, spoil(mount))
			expectNewer(t, runStep(t, mount, compile, deliver(t, files)), "a.c b.c")
		})
	}
}

func TestAForgottenFileIsNewerThanItsOldOutputs(t *testing.T) {
	const firstRun, removal = 1, 2
	ledger := newLedger()
	ledger.beginStep(workspaceFiles{"/old.c": {}}, compile, firstRun)
	ledger.beginStep(workspaceFiles{}, compile, removal)
	ledger.beginStep(workspaceFiles{}, compile, removal+retention.Nanoseconds()+1)
	if len(ledger.Files) != 0 {
		t.Fatalf("the ledger still knows %v", ledger.Files)
	}

	returned := &file{}
	ledger.beginStep(workspaceFiles{"/old.c": returned}, compile, 2*retention.Nanoseconds())
	if returned.floor < removal {
		t.Errorf("the file's floor is %d, which is before it was last used", returned.floor)
	}
}

func TestAWorkspaceThatIsGoneHasNoFiles(t *testing.T) {
	expectNewer(t, runStep(t, newMount(t), compile, filepath.Join(t.TempDir(), "removed")), "")
}
