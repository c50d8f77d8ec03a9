package conventions

import (
	"go/ast"
	"io/fs"
	"regexp"
	"testing"
)

var (
	codeSpan = regexp.MustCompile("`([^`\n]+)`")
	// qualifiedName matches package.Name and package.Type.Method.
	qualifiedName = regexp.MustCompile(`^[a-z]+(\.\w+){1,2}$`)
	fileName      = regexp.MustCompile(`\.(go|yml)$`)
	modulePath    = regexp.MustCompile(`^(cmd|docs|engine|integration|internal|pipeline|translate)/[\w./-]+$`)
)

// TestTheArchitecturePagesNameWhatExists keeps the map of the code from going stale when code is renamed or moved.
func TestTheArchitecturePagesNameWhatExists(t *testing.T) {
	declared := declaredNames(t)
	for _, page := range []string{"docs/architecture.md", "docs/how-it-works/design.md"} {
		text, err := fs.ReadFile(root, page)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range codeSpan.FindAllStringSubmatch(string(text), -1) {
			name := match[1]
			switch {
			case modulePath.MatchString(name):
				if _, err := fs.Stat(root, name); err != nil {
					t.Errorf("%s names the path %s, which does not exist", page, name)
				}
			case qualifiedName.MatchString(name) && !fileName.MatchString(name):
				if !declared[name] {
					t.Errorf("%s names %s, which is not declared", page, name)
				}
			}
		}
	}
}

// declaredNames returns the module's top-level names and methods, each qualified by the name of its package.
func declaredNames(t *testing.T) map[string]bool {
	names := map[string]bool{}
	for _, file := range moduleFiles(t) {
		prefix := file.syntax.Name.Name + "."
		for _, declaration := range file.syntax.Decls {
			switch declaration := declaration.(type) {
			case *ast.FuncDecl:
				names[prefix+receiverPrefix(declaration)+declaration.Name.Name] = true
			case *ast.GenDecl:
				for _, name := range namesIn(declaration) {
					names[prefix+name.Name] = true
				}
			}
		}
	}
	return names
}

// receiverPrefix returns the name of a method's type and a dot, or "" for a function.
func receiverPrefix(function *ast.FuncDecl) string {
	if function.Recv == nil {
		return ""
	}
	for node := range ast.Preorder(function.Recv.List[0].Type) {
		if name, isName := node.(*ast.Ident); isName {
			return name.Name + "."
		}
	}
	return ""
}

func namesIn(declaration *ast.GenDecl) []*ast.Ident {
	var names []*ast.Ident
	for _, spec := range declaration.Specs {
		switch spec := spec.(type) {
		case *ast.TypeSpec:
			names = append(names, spec.Name)
		case *ast.ValueSpec:
			names = append(names, spec.Names...)
		}
	}
	return names
}
