package serve

import (
	"os"
	"path/filepath"
	"strings"
)

// leftoversFile is where the wrapper lists the open files of all processes, if its script has left any running.
// It does so only if the file is there.
const leftoversFile = "leftovers"

// leftovers is what a step's background processes were doing when its end killed them.
type leftovers struct {
	// exist is true if there was such a process.
	exist bool
	// writing holds the paths of the files that they had open for writing alone.
	// A database is open for reading too, and is made to outlast its process.
	writing []string
}

// askForLeftovers has the wrapper look for them.
func (e exports) askForLeftovers() error {
	return os.WriteFile(filepath.Join(string(e), leftoversFile), nil, 0o666)
}

// parseLeftovers reads what `ls -l` prints of the links in /proc/PID/fd.
func parseLeftovers(listing []byte) leftovers {
	found := leftovers{exist: len(listing) > 0}
	for line := range strings.Lines(string(listing)) {
		_, target, isLink := strings.Cut(strings.TrimSuffix(line, "\n"), " -> ")
		if isLink && strings.HasPrefix(line, "l-w") && strings.HasPrefix(target, "/") {
			found.writing = append(found.writing, target)
		}
	}
	return found
}

// removeUnfinished removes the files that were being written from a folder, which the step has had at mountPoint.
func (l leftovers) removeUnfinished(folder, mountPoint string) error {
	root, err := os.OpenRoot(folder)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, path := range l.writing {
		name, isInside := strings.CutPrefix(path, mountPoint+"/")
		if !isInside {
			continue
		}
		if err := unlessGone(root.Remove(name)); err != nil {
			return err
		}
	}
	return nil
}
