package cas

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

const pinVersion = 1

// Pin names blobs that cannot be made again, and so are never evicted.
type Pin struct {
	Version int                  `json:"version"`
	Name    string               `json:"name"`
	Root    ocispec.Descriptor   `json:"root"`
	Blobs   []ocispec.Descriptor `json:"blobs"`
}

func (s *Store) pinPath(name string) string {
	return filepath.Join(s.dir, pinDir, digest.FromString(name).Encoded())
}

// SetPin replaces the pin of that name, once its blobs are safely on disk.
func (s *Store) SetPin(pin Pin) error {
	pin.Version = pinVersion
	data, err := json.Marshal(pin)
	if err != nil {
		return err
	}
	for _, blob := range pin.Blobs {
		if err := syncFile(s.blobPath(blob.Digest)); err != nil {
			return err
		}
	}
	if err := s.writeFile(s.pinPath(pin.Name), data); err != nil {
		return err
	}
	return syncFile(s.pinPath(pin.Name))
}

func syncFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

// Pin returns the pin of that name, or an error that is fs.ErrNotExist.
func (s *Store) Pin(name string) (Pin, error) {
	return readPin(s.pinPath(name))
}

// Unpin lets a pin's blobs be evicted.
func (s *Store) Unpin(name string) error {
	return os.Remove(s.pinPath(name))
}

// Pins returns all pins, sorted by name.
func (s *Store) Pins() ([]Pin, error) {
	files, err := os.ReadDir(filepath.Join(s.dir, pinDir))
	if err != nil {
		return nil, err
	}
	pins := make([]Pin, len(files))
	for i, file := range files {
		pins[i], err = readPin(filepath.Join(s.dir, pinDir, file.Name()))
		if err != nil {
			return nil, err
		}
	}
	slices.SortFunc(pins, func(a, b Pin) int { return strings.Compare(a.Name, b.Name) })
	return pins, nil
}

func readPin(path string) (Pin, error) {
	var pin Pin
	data, err := os.ReadFile(path)
	if err != nil {
		return pin, err
	}
	if err := json.Unmarshal(data, &pin); err != nil {
		return pin, fmt.Errorf("%s is damaged: %w", path, err)
	}
	if pin.Version > pinVersion {
		return pin, fmt.Errorf("%s needs a newer ingot", path)
	}
	return pin, nil
}
