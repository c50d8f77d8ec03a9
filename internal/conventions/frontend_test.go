package conventions

import (
	"go/ast"
	"strconv"
	"strings"
	"testing"
)

// TestOnlyTheFrontEndParsesPipelines keeps the rest of Ingot open to other file formats. Only package pipeline can
// make a pipeline.Plan, so code that takes one works for ingot.yml alone.
func TestOnlyTheFrontEndParsesPipelines(t *testing.T) {
	replacements := map[string]string{"Plan": "frontend.Pipeline", "Load": "frontend.Load"}
	for _, file := range moduleFiles(t) {
		isFrontEnd := strings.HasPrefix(file.path, "pipeline/") || strings.HasPrefix(file.path, "internal/frontend/")
		if isFrontEnd || strings.HasSuffix(file.path, "_test.go") {
			continue
		}

		pipelineName := nameOfPipelineImport(file)
		for node := range ast.Preorder(file.syntax) {
			selector, isSelector := node.(*ast.SelectorExpr)
			if !isSelector {
				continue
			}
			qualifier, isName := selector.X.(*ast.Ident)
			replacement := replacements[selector.Sel.Name]
			if isName && qualifier.Name == pipelineName && replacement != "" {
				t.Errorf("%s:%d uses pipeline.%s; use %s",
					file.path, file.line(selector.Pos()), selector.Sel.Name, replacement)
			}
		}
	}
}

// nameOfPipelineImport returns the name under which a file imports package pipeline, or "" if it does not.
func nameOfPipelineImport(file goFile) string {
	for _, imported := range file.syntax.Imports {
		if imported.Path.Value != strconv.Quote(module+"pipeline") {
			continue
		}
		if imported.Name != nil {
			return imported.Name.Name
		}
		return "pipeline"
	}
	return ""
}
