// Package remote is the command's side of a server: it connects to one, submits a working tree to it, and follows a
// run on it as if the run were on this machine.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/home"
	"github.com/ingot-ci/ingot/internal/system/userfile"
)

const (
	// callPatience is how long an ordinary call is repeated while the server is unreachable.
	callPatience = 3 * time.Second
	// runPatience is how long the server may be unreachable once a run may be under way.
	runPatience = 10 * time.Minute
	// maxWordFile bounds what is read of a file that should hold one token or address.
	maxWordFile = 4096
)

// Target names a server, and the user's credentials for it.
type Target struct {
	// URLs holds the addresses of the server's replicas, with commas between them. If it is empty, the server is the
	// one that has last run in the user's home.
	URLs string
	// CA is a file of certificates to trust for the server. It may be empty.
	CA string
	// TokenFile holds the token. If it is empty, the token is in INGOT_TOKEN.
	TokenFile string
}

// Token returns the token that the user has given, or "".
func (t Target) Token() (string, error) {
	if t.TokenFile != "" {
		return readWord(t.TokenFile)
	}
	return strings.TrimSpace(os.Getenv("INGOT_TOKEN")), nil
}

// Dial returns a client of the target. If the user has given no token, the home's own server gets the home's
// admin-token. No other server is ever sent that token.
func Dial(ctx context.Context, target Target) (*api.Client, error) {
	own, err := home.Find()
	if err != nil {
		return nil, err
	}
	ownURL, _ := readWord(own.ServerAddress())
	urls := cmp.Or(target.URLs, ownURL)
	if urls == "" {
		return nil, fault.Mistake(errors.New("no server is named"), "give --server URL, or set INGOT_SERVER")
	}
	token, err := target.Token()
	if err != nil {
		return nil, err
	}
	client, err := api.NewClient(urls, target.CA, token)
	if err != nil {
		return nil, err
	}
	if token != "" {
		return client, nil
	}

	// A server that was started a moment ago has written its address and its token by the time that it answers.
	if err := awaitAnswer(ctx, client); err != nil {
		return nil, client.Explain(err)
	}
	if isOwnServer(own, client) {
		token, _ = readWord(own.AdminToken())
	}
	return client.As(token), nil
}

func awaitAnswer(ctx context.Context, client *api.Client) error {
	return api.Retry(ctx, 2*callPatience, func() error {
		err := client.Ping(ctx)
		// A server whose disk is full can still show and cancel its runs.
		if api.IsDiskFull(err) {
			return nil
		}
		return err
	})
}

// isOwnServer reports whether the client's only address is the one at which the home's server has last listened.
func isOwnServer(own home.Home, client *api.Client) bool {
	ownURL, _ := readWord(own.ServerAddress())
	url := strings.Replace(client.Server(), "://localhost:", "://127.0.0.1:", 1)
	return url == ownURL && client.Servers() == client.Server()
}

// readWord returns the one word in a file, whichever editor or shell has written the file.
func readWord(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fault.Mistake(err, "")
	}
	defer file.Close()

	data, err := userfile.ReadText(file, maxWordFile)
	word := strings.Trim(strings.TrimSpace(string(data)), `"'`)
	isForeign := func(r rune) bool { return r <= ' ' || r > unicode.MaxASCII }
	if err != nil || word == "" || strings.ContainsFunc(word, isForeign) {
		return "", fault.Mistake(fmt.Errorf("%s does not hold one token and nothing else", path),
			"`ingot admin token create` prints one")
	}
	return word, nil
}

// Call calls a method of the server, and repeats the call for a few seconds while the server is unreachable. Its error
// is worded for the user.
func Call[Request, Response any](
	ctx context.Context,
	client *api.Client,
	method api.Method[Request, Response],
	request Request,
) (Response, error) {
	response, err := method.CallWithRetry(ctx, client, callPatience, request)
	return response, client.Explain(err)
}
