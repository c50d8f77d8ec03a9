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

	"github.com/ingot-ci/ingot/internal/cli/report/human"
	"github.com/ingot-ci/ingot/internal/cli/report/screen"
	"github.com/ingot-ci/ingot/internal/cli/starter"
	"github.com/ingot-ci/ingot/internal/fault"
	"github.com/ingot-ci/ingot/internal/project"
	"github.com/ingot-ci/ingot/internal/source"
	"github.com/ingot-ci/ingot/internal/system/userfile"
	"github.com/ingot-ci/ingot/pipeline"
)

func (a *app) initCommand() *cli.Command {
	return &cli.Command{
		Name:  "init",
		Usage: "Write a first pipeline for the project in this folder",
		Description: "It knows Go, Node, Python, Rust, Maven, Gradle, .NET and Dockerfiles. " +
			"It also writes " + starter.SchemaFile + ",\n" +
			"for editors, and replaces no file.\n\nExample: ingot init",
		Action: a.init,
	}
}

func (a *app) init(ctx context.Context, cmd *cli.Command) error {
	if err := wantArgs(cmd, 0, 0); err != nil {
		return err
	}
	// Given a file's name, Find does not search the parent folders.
	here, err := project.Find(cmd.String("directory"), cmp.Or(cmd.String("file"), project.DefaultFiles[0]))
	if err != nil {
		return err
	}
	if found := project.DefaultFilesIn(here.Root); len(found) > 0 && cmd.String("file") == "" {
		return pipelineExists(found[0])
	}

	draft, err := draftPipeline(ctx, here.Root)
	if err != nil {
		return err
	}
	written, err := writeDraft(here, draft)
	if err != nil {
		return err
	}

	for _, skipped := range draft.Skipped {
		a.screen.Hang(a.screen.WarningMark()+" ", skipped.Error()+", so it has no job")
	}
	const nothing = "no kind of project that ingot knows, so the pipeline is yours to fill in"
	out := screen.New(a.stdout)
	out.Hang("found ", cmp.Or(strings.Join(draft.Found, ", "), nothing))
	out.Hang("wrote ", written)
	_, err = fmt.Fprintln(out, "next:", runCall(cmd))
	return err
}

func draftPipeline(ctx context.Context, dir string) (starter.Draft, error) {
	tree, err := source.List(ctx, source.Options{Root: dir})
	if err != nil {
		return starter.Draft{}, err
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return starter.Draft{}, err
	}
	defer root.Close()
	return starter.Write(root.FS(), tree.Paths()), nil
}

// writeDraft writes the pipeline, and the schema unless there is one. It returns a description of what it has written.
func writeDraft(here project.Project, draft starter.Draft) (string, error) {
	err := userfile.Create(here.File, draft.Text)
	if errors.Is(err, fs.ErrExist) {
		return "", pipelineExists(here.Name())
	}
	if err != nil {
		return "", fault.Mistake(err, "see that its folder exists, and that you can write to it")
	}

	err = userfile.Create(filepath.Join(filepath.Dir(here.File), starter.SchemaFile), pipeline.Schema())
	if errors.Is(err, fs.ErrExist) {
		return here.Name(), nil
	}
	if err != nil {
		return "", err
	}
	return here.Name() + ", and " + starter.SchemaFile + " for editors", nil
}

func pipelineExists(name string) error {
	return fault.Mistake(fmt.Errorf("%s is there already", name),
		"run it with `ingot run`, or write another with `ingot init -f FILE`")
}

// runCall returns the command line that runs the pipeline which cmd names.
func runCall(cmd *cli.Command) string {
	line := "ingot run"
	if dir := cmd.String("directory"); dir != "" {
		line += " -C " + human.ShellWord(dir)
	}
	if file := cmd.String("file"); file != "" {
		line += " -f " + human.ShellWord(file)
	}
	return line
}
