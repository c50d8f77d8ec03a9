package pipeline

import (
	"slices"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// nameOf returns the parts of an expression such as a.b["c"], or nil if the expression is not a name.
func nameOf(expr ast.Expr) exprName {
	var operand ast.Expr
	var lastPart string
	switch {
	case expr.Kind() == ast.IdentKind:
		return exprName{expr.AsIdent()}
	case expr.Kind() == ast.SelectKind && !expr.AsSelect().IsTestOnly():
		operand = expr.AsSelect().Operand()
		lastPart = expr.AsSelect().FieldName()
	case expr.Kind() == ast.CallKind && expr.AsCall().FunctionName() == operators.Index:
		args := expr.AsCall().Args()
		key, isText := args[1].AsLiteral().(types.String)
		if !isText {
			return nil
		}
		operand = args[0]
		lastPart = string(key)
	default:
		return nil
	}

	name := nameOf(operand)
	if name == nil {
		return nil
	}
	return append(name, lastPart)
}

// walkExpression calls visit for each name that an expression reads from outside, and with a nil name for each call
// of a function. loopVariables holds the variables of the loops around the expression, which are not from outside.
func walkExpression(expr ast.Expr, loopVariables []string, visit func(ast.Expr, exprName)) {
	if name := nameOf(expr); name != nil {
		if !slices.Contains(loopVariables, name[0]) {
			visit(expr, name)
		}
		return
	}

	var children []ast.Expr
	switch expr.Kind() {
	case ast.SelectKind:
		children = []ast.Expr{expr.AsSelect().Operand()}
	case ast.ListKind:
		children = expr.AsList().Elements()
	case ast.MapKind:
		for _, entry := range expr.AsMap().Entries() {
			children = append(children, entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
		}
	case ast.CallKind:
		visit(expr, nil)
		call := expr.AsCall()
		children = call.Args()
		if call.IsMemberFunction() {
			children = slices.Concat([]ast.Expr{call.Target()}, children)
		}
	case ast.ComprehensionKind:
		loop := expr.AsComprehension()
		walkExpression(loop.IterRange(), loopVariables, visit)
		loopVariables = slices.Concat(loopVariables, []string{loop.IterVar(), loop.AccuVar()})
		children = []ast.Expr{loop.AccuInit(), loop.LoopCondition(), loop.LoopStep(), loop.Result()}
	}
	for _, child := range children {
		walkExpression(child, loopVariables, visit)
	}
}

// replaceNames rewrites each name in a tree into an item of one of valueLists, so that git.tag == params.x may become
// _text[0] == _text[1]. The values are those of the names, in order.
func replaceNames(tree *ast.AST, values []exprValue) {
	factory := ast.NewExprFactory()
	freeID := ast.MaxID(tree)
	var listLengths [len(valueLists)]int
	walkExpression(tree.Expr(), nil, func(found ast.Expr, name exprName) {
		if name == nil {
			return
		}
		kind := values[0].kind
		values = values[1:]

		list := factory.NewIdent(freeID, valueLists[kind].name)
		index := factory.NewLiteral(freeID+1, types.Int(listLengths[kind]))
		found.SetKindCase(factory.NewCall(found.ID(), operators.Index, list, index))
		freeID += 2
		listLengths[kind]++
	})
}

// loopsOverMapping reports whether a checked tree loops over anything but a list. A mapping's keys come in no fixed
// order, so such a loop could give another value in each run, and with it another key for the job.
func loopsOverMapping(tree *ast.AST) bool {
	loops := ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.ComprehensionKind))
	return slices.ContainsFunc(loops, func(loop ast.NavigableExpr) bool {
		rangeType := tree.GetType(loop.AsComprehension().IterRange().ID())
		return rangeType.Kind() != types.ListKind
	})
}
