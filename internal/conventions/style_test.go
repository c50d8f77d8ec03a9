// Package conventions has no code. Its tests hold the rules for the rest of the module: which package may
// import which, how large a package may grow, and the points of style that no linter checks.
package conventions

import (
	"bytes"
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"
	"unicode/utf8"
)

const (
	maxColumns = 120
	tabWidth   = 4
	// maxPackageLines is the size, without tests, at which a package should be split by subject.
	maxPackageLines = 3000
)

// root is the module's folder.
var root = os.DirFS("../..")

// largePackages may exceed maxPackageLines: pipeline has one API that is promised, and cli has a file per command.
var largePackages = map[string]bool{"pipeline": true, "internal/cli": true}

// goFile is a parsed file of the module.
type goFile struct {
	path      string
	content   []byte
	syntax    *ast.File
	positions *token.FileSet
}

func (f goFile) line(position token.Pos) int {
	return f.positions.Position(position).Line
}

// moduleFiles returns all Go files of the module, for every operating system.
func moduleFiles(t *testing.T) []goFile {
	t.Helper()
	var files []goFile
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		switch entry.Name() {
		case "testdata", "examples", "bin", "dist", "out":
			return fs.SkipDir
		}
		if entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), ".") {
			return fs.SkipDir
		}
		if path.Ext(name) != ".go" {
			return nil
		}

		file := goFile{path: name, positions: token.NewFileSet()}
		file.content, err = fs.ReadFile(root, name)
		if err != nil {
			return err
		}
		const mode = parser.ParseComments | parser.SkipObjectResolution
		file.syntax, err = parser.ParseFile(file.positions, name, file.content, mode)
		files = append(files, file)
		return err
	})
	if err != nil {
		t.Fatal(err)
	}
	if len(files) == 0 {
		t.Fatal("the module has no Go files")
	}
	return files
}

func TestPackagesStaySmall(t *testing.T) {
	lines := map[string]int{}
	for _, file := range moduleFiles(t) {
		if !strings.HasSuffix(file.path, "_test.go") {
			lines[path.Dir(file.path)] += bytes.Count(file.content, []byte("\n"))
		}
	}
	for folder, count := range lines {
		if count > maxPackageLines && !largePackages[folder] {
			t.Errorf("%s has %d lines; split it by subject", folder, count)
		}
	}
}

func TestLinesStayShort(t *testing.T) {
	for _, file := range moduleFiles(t) {
		exempt := linesOfRawStrings(file)
		for i, line := range strings.Split(string(file.content), "\n") {
			columns := utf8.RuneCountInString(line) + (tabWidth-1)*strings.Count(line, "\t")
			if columns > maxColumns && !exempt[i+1] {
				t.Errorf("%s:%d has %d columns", file.path, i+1, columns)
			}
		}
	}
}

// linesOfRawStrings returns the lines that are part of a string of several lines. Such a string holds YAML, SQL
// or a script, which cannot always be broken.
func linesOfRawStrings(file goFile) map[int]bool {
	lines := map[int]bool{}
	for node := range ast.Preorder(file.syntax) {
		literal, isLiteral := node.(*ast.BasicLit)
		if !isLiteral || !strings.Contains(literal.Value, "\n") {
			continue
		}
		for line := file.line(literal.Pos()); line <= file.line(literal.End()); line++ {
			lines[line] = true
		}
	}
	return lines
}

// TestHeadersOnlyDeclare allows `if err := f(); err != nil`, whose variable ends with the statement. It refuses
// a header that changes anything which outlasts the statement, as a reader looks for a condition there.
func TestHeadersOnlyDeclare(t *testing.T) {
	for _, file := range moduleFiles(t) {
		for node := range ast.Preorder(file.syntax) {
			var header ast.Stmt
			switch statement := node.(type) {
			case *ast.IfStmt:
				header = statement.Init
			case *ast.SwitchStmt:
				header = statement.Init
			}
			if header == nil {
				continue
			}
			assignment, isAssignment := header.(*ast.AssignStmt)
			if !isAssignment || assignment.Tok != token.DEFINE {
				t.Errorf("%s:%d hides a statement in a header; give it a line of its own",
					file.path, file.line(header.Pos()))
			}
		}
	}
}
