package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/urfave/cli/v3"

	"github.com/ingot-ci/ingot/internal/cli/report"
	"github.com/ingot-ci/ingot/internal/cli/starter"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/project"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/pipeline"
)

func (a *app) initCommand() *cli.Command {
	return &cli.Command{
		Name:  "init",
		Usage: "Write a first pipeline for the project in this folder",
		Description: "It knows Go, Node, Python, Rust, Maven, Gradle, .NET and Dockerfiles. It also writes " +
			starter.SchemaFile + ",\n" +
			"for editors, and replaces no file.\n\nExample: ingot init",
		Action: a.init,
	}
}

func (a *app) init(ctx context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 0, 0); err != nil {
		return err
	}
	// With a name, no folder above is searched.
	here, err := project.Find(cmd.String("directory"), cmp.Or(cmd.String("file"), project.DefaultFiles[0]))
	if err != nil {
		return err
	}
	taken := func(name string) error {
		return fault.Mistake(fmt.Errorf("%s is there already", name),
			"run it with `ingot run`, or write another with `ingot init -f FILE`")
	}
	for _, name := range project.DefaultFiles {
		if _, err := os.Lstat(filepath.Join(here.Root, name)); err == nil && cmd.String("file") == "" {
			return taken(name)
		}
	}
	tree, err := source.List(ctx, source.Options{Root: here.Root})
	if err != nil {
		return err
	}
	root, err := os.OpenRoot(here.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	draft := starter.Write(root.FS(), tree.Paths())
	if err := writeNew(here.File, draft.Text); errors.Is(err, fs.ErrExist) {
		return taken(here.Name())
	} else if err != nil {
		return fault.Mistake(err, "see that its folder exists, and that you can write to it")
	}
	written := here.Name()
	if err := writeNew(filepath.Join(filepath.Dir(here.File), starter.SchemaFile), pipeline.Schema()); err == nil {
		written += ", and " + starter.SchemaFile + " for editors"
	} else if !errors.Is(err, fs.ErrExist) {
		return err
	}
	for _, skipped := range draft.Skipped {
		a.screen.Hang(a.screen.WarningMark()+" ", skipped.Error()+", so it has no job")
	}
	out := report.NewScreen(a.stdout)
	out.Hang("found ", cmp.Or(strings.Join(draft.Found, ", "),
		"no kind of project that ingot knows, so the pipeline is yours to fill in"))
	out.Hang("wrote ", written)
	next := "ingot run"
	for _, flag := range [][2]string{{"-C", "directory"}, {"-f", "file"}} {
		if value := cmd.String(flag[1]); value != "" {
			next += " " + flag[0] + " " + report.ShellWord(value)
		}
	}
	_, err = fmt.Fprintln(out, "next:", next)
	return err
}

// writeNew fails if anything has the name, even a broken link. It leaves no half of a file.
func writeNew(path string, data []byte) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	err = errors.Join(err, file.Close())
	if err != nil {
		_ = os.Remove(path)
	}
	return fault.Writing(path, err)
}
