package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode"

	"github.com/urfave/cli/v3"
	textunicode "golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/fleet/api"
	"github.com/ingot-ci/ingot/internal/home"
)

// A call is repeated for briefly while the server is away, and for long once a run is under way.
const briefly, atLength = 3 * time.Second, 10 * time.Minute

func serverFlags() []cli.Flag {
	return []cli.Flag{
		&cli.StringFlag{
			Name:    "server",
			Usage:   "use the server at `URL`; commas go between the addresses of its replicas",
			Sources: cli.EnvVars("INGOT_SERVER"),
		},
		&cli.StringFlag{Name: "token-file", Usage: "take the token from `FILE`, and not from INGOT_TOKEN"},
		&cli.StringFlag{
			Name:    "ca",
			Usage:   "trust the certificates in `FILE` for the server",
			Sources: cli.EnvVars("INGOT_CA"),
		},
	}
}

func projectFlag() cli.Flag {
	return &cli.StringFlag{
		Name:    "project",
		Usage:   "use the server's project `NAME`",
		Sources: cli.EnvVars("INGOT_PROJECT"),
	}
}

// readWord returns the one word in a file, however that was saved.
func readWord(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", fault.Mistake(err, "")
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(file, textunicode.BOMOverride(transform.Nop)), 4096))
	word := strings.Trim(strings.TrimSpace(string(data)), `"'`)
	if err != nil ||
		word == "" || strings.ContainsFunc(word, func(r rune) bool { return r <= ' ' || r > unicode.MaxASCII }) {
		return "", fault.Mistake(fmt.Errorf("%s does not hold one token and nothing else", path),
			"`ingot admin token create` prints one")
	}
	return word, nil
}

func givenToken(cmd *cli.Command) (string, error) {
	if file := cmd.String("token-file"); file != "" {
		return readWord(file)
	}
	return strings.TrimSpace(os.Getenv("INGOT_TOKEN")), nil
}

// dial returns a client of the server that was named, or else of the home's own. Only that one is ever sent the home's admin-token.
func dial(ctx context.Context, cmd *cli.Command) (*api.Client, error) {
	h, err := home.Find()
	if err != nil {
		return nil, err
	}
	own, _ := readWord(h.ServerAddress())
	server := cmp.Or(cmd.String("server"), own)
	if server == "" {
		return nil, fault.Mistake(errors.New("no server is named"), "give --server URL, or set INGOT_SERVER")
	}
	token, err := givenToken(cmd)
	if err != nil {
		return nil, err
	}
	client, err := api.NewClient(server, cmd.String("ca"), token)
	if err != nil || token != "" {
		return client, err
	}
	// One that was started a moment ago has written its files by the time that it answers.
	answers := func() error {
		// A server whose disk is full can still show and cancel its runs.
		if err := client.Ping(ctx); !api.IsDiskFull(err) {
			return err
		}
		return nil
	}
	if err := api.Retry(ctx, 2*briefly, answers); err != nil {
		return nil, client.Explain(err)
	}
	own, _ = readWord(h.ServerAddress())
	if strings.Replace(client.Server(), "://localhost:", "://127.0.0.1:", 1) == own &&
		client.Servers() == client.Server() {
		token, _ = readWord(h.AdminToken())
	}
	return client.As(token), nil
}
