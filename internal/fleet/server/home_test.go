package server

import (
	"errors"
	"io/fs"
	"os"

	"github.com/ingot-ci/ingot/internal/fleet/server/storage"
)

var _ = add("AServerThatIsRefusedItsBlobsDeletesNothing", func(f *fixture) {
	f.start().stop()
	location := f.options.Storage
	leftover := location.Path(storage.SourcesFolder, "leftover")
	must(f, os.MkdirAll(leftover, 0o700))
	claimHome := func() error {
		s, err := Open(f.ctx, f.options)
		must(f, err)
		defer s.Close()
		return s.ClaimHome(f.ctx)
	}

	// Only replicas compare their blobs. For a server with SQLite, the check fails if the folder cannot get its name.
	idFile := location.Path("id")
	must(f, os.Rename(idFile, idFile+".kept"))
	if location.Database == "" {
		must(f, os.Mkdir(idFile, 0o700))
	}
	if err := claimHome(); err == nil {
		f.Fatal("the server has got its home")
	}
	if _, err := os.Stat(leftover); err != nil {
		f.Errorf("the server was refused, and has still deleted a folder: %v", err)
	}

	must(f, os.Remove(idFile))
	must(f, os.Rename(idFile+".kept", idFile))
	must(f, claimHome())
	if _, err := os.Stat(leftover); !errors.Is(err, fs.ErrNotExist) {
		f.Errorf("the last server's folder is left: %v", err)
	}
})
