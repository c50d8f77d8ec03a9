package servertest

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
)

// giteaSettings takes Gitea's folder, its socket and its URL. For speed, passwords are hashed cheaply, and queues are
// kept in memory.
const giteaSettings = `RUN_MODE = prod
WORK_PATH = %s
[server]
PROTOCOL = http+unix
HTTP_ADDR = %s
ROOT_URL = %s/
OFFLINE_MODE = true
DISABLE_SSH = true
[database]
DB_TYPE = sqlite3
SQLITE_JOURNAL_MODE = WAL
SQLITE_TIMEOUT = 60000
[security]
INSTALL_LOCK = true
PASSWORD_HASH_ALGO = pbkdf2$1$50
[oauth2]
JWT_SIGNING_ALGORITHM = ES256
[webhook]
ALLOWED_HOST_LIST = loopback
DELIVER_TIMEOUT = 60
[queue]
TYPE = channel
[indexer]
ISSUE_INDEXER_TYPE = db
[cron.update_checker]
ENABLED = false
[actions]
ENABLED = false
[log]
LEVEL = Info
`

// shownLogBytes is how much of the end of Gitea's log a failed test shows.
const shownLogBytes = 8 << 10

// giteaProgram returns the path of Gitea, from PATH or else from where scripts/setup installs it.
func giteaProgram(t testing.TB) string {
	t.Helper()
	for _, candidate := range []string{"gitea", filepath.Join(moduleRoot(t), "bin", "_peers", "gitea")} {
		path, err := exec.LookPath(candidate)
		if err != nil {
			continue
		}
		path, err = filepath.EvalSymlinks(path)
		Must(t, err)
		return path
	}

	skipForLackOf(t, "Gitea")
	return ""
}

// moduleRoot returns the nearest folder with a go.mod at or above the working folder, or else the file system's root.
func moduleRoot(t testing.TB) string {
	t.Helper()
	dir, err := os.Getwd()
	Must(t, err)
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

// startGiteaProcess starts Gitea for the rest of a test. It returns Gitea's URL, and a channel that is closed when the
// process ends.
//
// Gitea must know its URL before it starts, and another process could take a port that was closed for Gitea to open.
// So the test keeps the port open itself, and forwards its connections to a Unix socket on which Gitea listens.
func startGiteaProcess(t testing.TB) (address string, ended <-chan struct{}) {
	t.Helper()
	program := giteaProgram(t)
	dir := sharedTempDir(t, "ingot-gitea")
	// Gitea's git commands may outlive it by a moment, and still write there.
	t.Cleanup(func() { Eventually(t, func() error { return os.RemoveAll(dir) }) })

	socket := filepath.Join(dir, "http.sock")
	address = "http://" + forwardPortTo(t, socket)
	settings := filepath.Join(dir, "app.ini")
	Must(t, os.WriteFile(settings, fmt.Appendf(nil, giteaSettings, dir, socket, address), 0o600))

	log, err := os.Create(filepath.Join(dir, "output"))
	Must(t, err)
	defer func() { _ = log.Close() }()

	server := giteaCommand(t, program, dir, settings)
	server.Stdout = log
	server.Stderr = log
	Must(t, server.Start())
	done := make(chan struct{})
	go func() {
		_ = server.Wait()
		close(done)
	}()

	t.Cleanup(func() {
		_ = server.Process.Kill()
		<-done
		if t.Failed() {
			text, _ := os.ReadFile(log.Name())
			t.Logf("the end of Gitea's log:\n%s", text[max(0, len(text)-shownLogBytes):])
		}
	})
	return address, done
}

func giteaCommand(t testing.TB, program, dir, settings string) *exec.Cmd {
	t.Helper()
	words := []string{program}
	// Gitea refuses to run as root, and the program may lie where only root can reach it.
	if os.Geteuid() == 0 {
		reachable := filepath.Join(dir, "gitea")
		if os.Link(program, reachable) != nil {
			Must(t, exec.Command("cp", program, reachable).Run())
		}
		Must(t, os.Chown(dir, nobody, nobody))
		Must(t, os.Chown(settings, nobody, nobody))
		words = append(asNobody("KILL"), reachable)
	}

	words = append(words, "web", "--config", settings)
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Dir = dir
	cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir, "USER=gitea"}
	return cmd
}
