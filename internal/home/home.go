// Package home locates Ingot's state and reads the user's settings.
package home

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/ingot-ci/ingot/internal/fault"
)

// Home is a folder of Ingot's state, with the file of its settings. Each home has a daemon of its own.
type Home struct {
	// Dir is absolute. It may not exist yet.
	Dir        string
	ConfigFile string
}

// Find returns the home at INGOT_HOME, or else the home in the user's XDG folders.
func Find() (Home, error) {
	if dir := os.Getenv("INGOT_HOME"); dir != "" {
		absolute, err := filepath.Abs(dir)
		if err != nil {
			return Home{}, err
		}
		return At(absolute), nil
	}

	user, err := os.UserHomeDir()
	if err != nil {
		return Home{}, fault.Mistake(fmt.Errorf("there is no folder for ingot's state: %w", err), "set INGOT_HOME")
	}
	data, err := filepath.Abs(cmp.Or(os.Getenv("XDG_DATA_HOME"), filepath.Join(user, ".local", "share")))
	if err != nil {
		return Home{}, err
	}
	config := cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(user, ".config"))
	return Home{Dir: filepath.Join(data, "ingot"), ConfigFile: filepath.Join(config, "ingot", "config.yml")}, nil
}

// At returns the home that has everything in one folder.
func At(dir string) Home {
	return Home{Dir: dir, ConfigFile: filepath.Join(dir, "config.yml")}
}

// Locate resolves a path that config.yml holds. A relative path starts at that file's folder, or at ~.
func (h Home) Locate(path string) string {
	if rest, found := strings.CutPrefix(path, "~/"); found {
		user, _ := os.UserHomeDir()
		return filepath.Join(user, rest)
	}
	if path == "" || filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(filepath.Dir(h.ConfigFile), path)
}

// Store is the folder of results, logs, images and source snapshots.
func (h Home) Store() string { return filepath.Join(h.Dir, "store") }

// Runs is the folder of run records.
func (h Home) Runs() string { return filepath.Join(h.Dir, "runs") }

// Evidence is the folder of signed statements, which no pruning touches.
func (h Home) Evidence() string { return filepath.Join(h.Dir, "evidence") }

// Includes is the folder of the files that pipelines include from git.
func (h Home) Includes() string { return filepath.Join(h.Dir, "includes") }

// Daemon is the folder of the daemon's socket, log and BuildKit state.
func (h Home) Daemon() string { return filepath.Join(h.Dir, "daemon") }

// Server is the folder of a server's database, blobs and keys.
func (h Home) Server() string { return filepath.Join(h.Dir, "server") }

// ServerAddress is the file with the URL at which the home's server last listened.
func (h Home) ServerAddress() string { return filepath.Join(h.Server(), "address") }

// AdminToken is the file with the admin's token, which a server's first start writes.
func (h Home) AdminToken() string { return filepath.Join(h.Dir, "admin-token") }

// Agents is the folder that holds a folder for each of the home's agents.
func (h Home) Agents() string { return filepath.Join(h.Dir, "agents") }
