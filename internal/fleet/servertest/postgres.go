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

	"github.com/jackc/pgx/v5"
)

// postgresAccess lets in whoever reaches the server through its socket, or from its own subnet.
const postgresAccess = "local all all trust\nhost all all samenet trust\n"

// Postgres is a PostgreSQL server that lasts as long as its test, and asks for no password.
type Postgres struct {
	t testing.TB
	// dir holds the server's socket and its data.
	dir string
}

// postgresPrograms returns the folder of PostgreSQL's programs.
func postgresPrograms(t testing.TB) string {
	t.Helper()
	if path, err := exec.LookPath("initdb"); err == nil {
		return filepath.Dir(path)
	}

	installed, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(installed) == 0 {
		skipForLackOf(t, "PostgreSQL")
	}
	return filepath.Dir(installed[len(installed)-1])
}

// StartPostgres starts a server on a Unix socket. Unless the address is empty, the server also listens there, on
// PostgreSQL's default port. The wrapper is a command to start the server through, such as one that enters a namespace.
func StartPostgres(t testing.TB, address string, wrapper ...string) *Postgres {
	t.Helper()
	skipIfShort(t, "PostgreSQL")
	programs := postgresPrograms(t)
	dir := sharedTempDir(t, "ingot-postgres")
	t.Cleanup(func() { _ = os.RemoveAll(dir) })

	// PostgreSQL refuses to run as root.
	if os.Geteuid() == 0 {
		Must(t, os.Chown(dir, nobody, nobody))
		wrapper = slices.Concat(wrapper, asNobody("QUIT"))
	}
	data := filepath.Join(dir, "data")
	command := func(program string, args ...string) *exec.Cmd {
		words := slices.Concat(wrapper, []string{filepath.Join(programs, program), "-D", data}, args)
		cmd := exec.Command(words[0], words[1:]...)
		cmd.Dir = dir
		return cmd
	}

	initdb := command("initdb",
		"--no-sync", "--auth", "trust", "--username", "ingot", "--encoding", "UTF8", "--locale", "C")
	if output, err := initdb.CombinedOutput(); err != nil {
		t.Fatalf("initdb: %v\n%s", err, output)
	}
	Must(t, os.WriteFile(filepath.Join(data, "pg_hba.conf"), []byte(postgresAccess), 0o600))

	server := command("postgres", "-k", dir, "-h", address, "-c", "max_connections=300")
	Must(t, server.Start())
	t.Cleanup(func() {
		_ = server.Process.Signal(syscall.SIGQUIT)
		_ = server.Wait()
	})
	return &Postgres{t: t, dir: dir}
}

// URL returns the address of a database through the socket.
func (p *Postgres) URL(name string) string {
	return fmt.Sprintf("postgres://ingot@/%s?host=%s", name, p.dir)
}

// Create waits for the server to answer, creates a database, and returns the database's name.
func (p *Postgres) Create() string {
	p.t.Helper()
	ctx := context.Background()
	var conn *pgx.Conn
	Eventually(p.t, func() (err error) {
		conn, err = pgx.Connect(ctx, p.URL("postgres"))
		return err
	})
	defer func() { _ = conn.Close(ctx) }()

	name := "test" + strings.ToLower(rand.Text())
	_, err := conn.Exec(ctx, "CREATE DATABASE "+name)
	Must(p.t, err)
	return name
}
