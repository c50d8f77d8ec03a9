package doctor

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/moby/sys/user"
	"golang.org/x/sys/unix"
)

func TestKernelProblems(t *testing.T) {
	const restricted = "sys/kernel/apparmor_restrict_unprivileged_userns=1"
	for want, files := range map[string][]string{
		"well":  {"sys/user/max_user_namespaces=100", "self/status=NoNewPrivs:\t0", "self/attr/current=unconfined"},
		"well$": {restricted, "self/attr/current=ingot (unconfined)"},
		`AppArmor .*"/opt/my tools/ingot".*userns`: {restricted, "self/attr/current=unconfined"},
		"user.max_user_namespaces is 0.*sysctl":    {"sys/user/max_user_namespaces=0"},
		"kernel.unprivileged_userns_clone is 0":    {"sys/kernel/unprivileged_userns_clone=0"},
	} {
		proc := fstest.MapFS{}
		for _, file := range files {
			name, content, _ := strings.Cut(file, "=")
			proc[name] = &fstest.MapFile{Data: []byte(content + "\n")}
		}
		problems := kernelProblems(proc, "/opt/my tools/ingot")
		expectFindings(t, findingsOf("", "well", fatal, problems...), want)
	}
}

func TestRanges(t *testing.T) {
	for file, want := range map[string]string{
		"tester:100000:65536\nstranger:165536:65536": "well",
		"1000:100000:1000":                           "subuid gives tester only 1000 ids",
		"tester:100000:65536\nstranger:165535:65536": "in subuid, the range of tester overlaps one of stranger",
	} {
		ranges, _ := user.ParseSubID(strings.NewReader(file))
		expectFindings(t, findingsOf("", "well", minor, checkRanges("subuid", ranges, "tester", 1000)), want)
	}
}

func TestMapperWithoutRights(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("PATH", dir)
	expectFindings(t, findingsOf("", "well", fatal, checkMapper("newuidmap")), "well")
	if err := os.WriteFile(filepath.Join(dir, "newuidmap"), nil, 0o755); err != nil {
		t.Fatal(err)
	}
	expectFindings(t, findingsOf("", "well", fatal, checkMapper("newuidmap")), ".* is not setuid")
}

func TestFilesystemOfTheNetwork(t *testing.T) {
	onNFS := unix.Statfs_t{Type: unix.NFS_SUPER_MAGIC}
	expectFindings(t, filesystemProblems("/home", onNFS), "/home is on NFS.*local disk")
	expectFindings(t, filesystemProblems("/home", unix.Statfs_t{Type: unix.EXT4_SUPER_MAGIC}), "$")
}
