// Package servertest has what tests and benchmarks of a server need: a real
// PostgreSQL, and stand-ins for clients and agents that speak only the protocol.
package servertest

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
)

// Postgres is a server that lasts as long as its test, and trusts whoever reaches it.
type Postgres struct {
	t   testing.TB
	dir string
}

func postgresPrograms(t testing.TB) string {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if path, err := exec.LookPath("initdb"); err == nil {
		found = append(found, path)
	}
	if len(found) > 0 {
		return filepath.Dir(found[len(found)-1])
	} else if os.Getenv("CI") == "true" {
		t.Fatal("this test needs PostgreSQL")
	}
	t.Skip("this test needs PostgreSQL; scripts/setup installs it")
	return ""
}

// StartPostgres listens on a socket, and on an address unless that is empty. enter is a program to start it through.
func StartPostgres(t testing.TB, address string, enter ...string) *Postgres {
	t.Helper()
	programs := postgresPrograms(t)
	// A socket needs a short path, and one that another user can reach.
	dir, err := os.MkdirTemp("/tmp", "ingot-postgres")
	Must(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	// It refuses to run as root.
	if os.Geteuid() == 0 {
		Must(t, os.Chown(dir, 65534, 65534))
		enter = append(enter, "setpriv", "--reuid", "65534", "--regid", "65534",
			"--clear-groups", "--pdeathsig", "QUIT")
	}
	command := func(program string, args ...string) *exec.Cmd {
		args = slices.Concat(enter, []string{filepath.Join(programs, program), "-D", filepath.Join(dir, "data")}, args)
		cmd := exec.Command(args[0], args[1:]...)
		cmd.Dir = dir
		return cmd
	}
	if out, err := command("initdb", "--no-sync", "--auth", "trust", "--username", "ingot", "--encoding", "UTF8", "--locale", "C").CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, out)
	}
	Must(t, os.WriteFile(filepath.Join(dir, "data", "pg_hba.conf"),
		[]byte("local all all trust\nhost all all samenet trust\n"), 0o600))
	server := command("postgres", "-k", dir, "-h", address, "-c", "max_connections=300")
	Must(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGQUIT)
		_ = server.Wait()
	})
	return &Postgres{t, dir}
}

// URL returns the address of a database through the socket.
func (p *Postgres) URL(name string) string {
	return fmt.Sprintf("postgres://ingot@/%s?host=%s", name, p.dir)
}

// Create returns the name of a new database.
func (p *Postgres) Create() string {
	p.t.Helper()
	var conn *pgx.Conn
	Eventually(p.t, func() (err error) {
		conn, err = pgx.Connect(context.Background(), p.URL("postgres"))
		return err
	})
	defer func() { _ = conn.Close(context.Background()) }()
	name := "test" + strings.ToLower(rand.Text())
	_, err := conn.Exec(context.Background(), "CREATE DATABASE "+name)
	Must(p.t, err)
	return name
}

// Must ends a test at an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits for a check to pass. Its limit only turns a hang into a failure.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	for deadline, err := time.Now().Add(2*time.Minute), check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(10 * time.Millisecond)
	}
}
