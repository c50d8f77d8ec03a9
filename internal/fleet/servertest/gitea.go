package servertest

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"code.gitea.io/sdk/gitea"
)

// Gitea is a forge on loopback that lasts as long as its test. Its webhooks reach only loopback.
type Gitea struct {
	// URL has no slash at its end.
	URL string
	// Admin is the site's administrator, and the only one.
	Admin GiteaUser
	t     testing.TB
}

// GiteaUser is an account. Token has every scope, and Client uses it.
type GiteaUser struct {
	Name, Password, Token string
	Client                *gitea.Client
}

// Passwords are hashed cheaply, and queues are kept in memory.
const giteaSettings = `RUN_MODE = prod
WORK_PATH = %s
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = %d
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

func giteaProgram(t testing.TB) string {
	candidates := []string{"gitea"}
	dir, err := os.Getwd()
	Must(t, err)
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			candidates = append(candidates, filepath.Join(dir, "bin", "_peers", "gitea"))
			break
		}
	}
	for _, candidate := range candidates {
		if path, err := exec.LookPath(candidate); err == nil {
			path, err = filepath.EvalSymlinks(path)
			Must(t, err)
			return path
		}
	}
	if os.Getenv("CI") == "true" {
		t.Fatal("this test needs Gitea")
	}
	t.Skip("this test needs Gitea; scripts/setup installs it")
	return ""
}

// StartGitea returns once the forge answers.
func StartGitea(t testing.TB) *Gitea {
	t.Helper()
	args := []string{giteaProgram(t)}
	// Another user must be able to reach it.
	dir, err := os.MkdirTemp("/tmp", "ingot-gitea")
	Must(t, err)
	// Its git commands may outlive it by a moment.
	t.Cleanup(func() { Eventually(t, func() error { return os.RemoveAll(dir) }) })
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	Must(t, err)
	forge := &Gitea{URL: "http://" + listener.Addr().String(), t: t}
	settings := filepath.Join(dir, "app.ini")
	Must(t, os.WriteFile(settings, fmt.Appendf(nil, giteaSettings, dir, listener.Addr().(*net.TCPAddr).Port, forge.URL),
		0o600))
	// It refuses to run as root, and the program may lie where only root can go.
	if os.Geteuid() == 0 {
		reachable := filepath.Join(dir, "gitea")
		if os.Link(args[0], reachable) != nil {
			Must(t, exec.Command("cp", args[0], reachable).Run())
		}
		Must(t, errors.Join(os.Chown(dir, 65534, 65534), os.Chown(settings, 65534, 65534)))
		args = []string{
			"setpriv", "--reuid", "65534", "--regid", "65534", "--clear-groups", "--pdeathsig", "KILL", reachable,
		}
	}
	log, err := os.Create(filepath.Join(dir, "output"))
	Must(t, err)
	defer func() { _ = log.Close() }()
	server := exec.Command(args[0], append(args[1:], "web", "--config", settings)...)
	server.Dir = dir
	server.Stdout = log
	server.Stderr = log
	server.Env = []string{"PATH=" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir, "USER=gitea"}
	Must(t, listener.Close())
	Must(t, server.Start())
	ended := make(chan struct{})
	go func() {
		_ = server.Wait()
		close(ended)
	}()
	t.Cleanup(func() {
		_ = server.Process.Kill()
		<-ended
		if t.Failed() {
			text, _ := os.ReadFile(log.Name())
			t.Logf("the end of Gitea's log:\n%s", text[max(0, len(text)-8<<10):])
		}
	})
	Eventually(t, func() error {
		select {
		case <-ended:
			t.Fatal("Gitea has ended")
		default:
		}
		return forge.request(http.MethodGet, "/api/healthz", nil)
	})
	// The first to sign up is made the administrator.
	password := rand.Text()
	Must(t, forge.request(http.MethodPost, "/user/sign_up", url.Values{
		"user_name": {"operator"}, "email": {"operator@example.com"}, "password": {password}, "retype": {password},
	}))
	forge.Admin = forge.signIn("operator", password)
	return forge
}

var giteaWeb = &http.Client{Timeout: 2 * time.Minute}

func (g *Gitea) request(method, path string, form url.Values) error {
	request, err := http.NewRequest(method, g.URL+path, strings.NewReader(form.Encode()))
	Must(g.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := giteaWeb.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", response.Request.URL, response.Status)
	}
	return nil
}

// CreateUser makes an ordinary account, whose address is NAME@example.com.
func (g *Gitea) CreateUser(name string) GiteaUser {
	g.t.Helper()
	password := rand.Text()
	_, _, err := g.Admin.Client.AdminCreateUser(gitea.CreateUserOption{
		Username: name, Email: name + "@example.com", Password: password, MustChangePassword: new(false),
	})
	Must(g.t, err)
	return g.signIn(name, password)
}

// CreateToken returns one more token of an account.
func (g *Gitea) CreateToken(user GiteaUser, scopes ...gitea.AccessTokenScope) string {
	g.t.Helper()
	token, _, err := g.client(gitea.SetBasicAuth(user.Name, user.Password)).
		CreateAccessToken(gitea.CreateAccessTokenOption{Name: rand.Text(), Scopes: scopes})
	Must(g.t, err)
	return token.Token
}

// Remote returns the address at which git reaches OWNER/NAME as that user.
func (g *Gitea) Remote(user GiteaUser, repository string) string {
	address, err := url.Parse(g.URL + "/" + repository + ".git")
	Must(g.t, err)
	address.User = url.UserPassword(user.Name, user.Token)
	return address.String()
}

func (g *Gitea) signIn(name, password string) GiteaUser {
	g.t.Helper()
	user := GiteaUser{Name: name, Password: password}
	user.Token = g.CreateToken(user, gitea.AccessTokenScopeAll)
	user.Client = g.client(gitea.SetToken(user.Token))
	return user
}

func (g *Gitea) client(credentials gitea.ClientOption) *gitea.Client {
	g.t.Helper()
	client, err := gitea.NewClient(g.URL, credentials, gitea.SetHTTPClient(giteaWeb))
	Must(g.t, err)
	return client
}
