package admit

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
	"cel.dev/cel-go/interpreter"
	"cel.dev/cel-go/parser"

	"github.com/ingot-ci/ingot/internal/evidence"
)

// part returns a part of the condition as one of its own.
func (c *condition) part(env *cel.Env, e ast.Expr) (*condition, error) {
	text, err := parser.Unparse(e, c.tree.NativeRep().SourceInfo(), parser.WrapOnOperators())
	if err != nil {
		return nil, err
	}
	return compileIn(env, text)
}

// explain narrows a condition that does not hold down to the part, and the values, that are to blame.
func (c *condition) explain(given facts) string {
	_, err := c.evaluate(given)
	if _, costly := errors.AsType[interpreter.EvalCancelledError](err); costly {
		return "it is too costly to evaluate"
	}
	root := c.tree.NativeRep().Expr()
	if macro, is := c.tree.NativeRep().SourceInfo().GetMacroCall(root.ID()); is &&
		macro.AsCall().FunctionName() == operators.All {
		if reason := c.explainAll(root.AsComprehension(), given); reason != "" {
			return reason
		}
	}
	call := root.AsCall()
	var reasons []string
	if name := call.FunctionName(); name == operators.LogicalAnd || name == operators.LogicalOr {
		for _, operand := range call.Args() {
			if part, err := c.part(c.env, operand); err == nil && !part.holds(given) {
				reasons = append(reasons, part.explain(given))
				if name == operators.LogicalAnd {
					break
				}
			}
		}
		return strings.Join(reasons, ", and ")
	}
	if err != nil {
		if key, lacks := strings.CutPrefix(err.Error(), "no such key: "); lacks {
			return fmt.Sprintf("%s cannot be told: the evidence has nothing on %q", c.text, key)
		}
		return fmt.Sprintf("%s cannot be told: %v", c.text, err)
	}
	operands := call.Args()
	if call.IsMemberFunction() {
		operands = append([]ast.Expr{call.Target()}, operands...)
	}
	for _, operand := range operands {
		if inner := operand.AsCall(); inner.FunctionName() == "size" && len(inner.Args()) == 1 {
			operand = inner.Args()[0]
		}
		if part, err := c.part(c.env, operand); err == nil &&
			operand.Kind() != ast.LiteralKind && operand.Kind() != ast.ListKind {
			value, _ := part.evaluate(given)
			reasons = append(reasons, fmt.Sprintf("%s is %.200s", part.text, show(value)))
		}
	}
	if len(reasons) == 0 {
		return c.text + " is false"
	}
	return strings.Join(reasons, ", and ")
}

// explainAll finds the first item for which the body of `all` does not hold.
func (c *condition) explainAll(loop ast.ComprehensionExpr, given facts) string {
	list, err := c.part(c.env, loop.IterRange())
	if err != nil || len(list.tree.OutputType().Parameters()) == 0 {
		return ""
	}
	env, err := c.env.Extend(cel.Variable(loop.IterVar(), list.tree.OutputType().Parameters()[0]))
	if err != nil {
		return ""
	}
	body, err := c.part(env, loop.LoopStep().AsCall().Args()[1])
	value, _ := list.evaluate(given)
	items, isList := value.(traits.Iterable)
	if err != nil || !isList {
		return ""
	}
	given = maps.Clone(given)
	for each := items.Iterator(); each.HasNext() == types.True; {
		item := each.Next()
		given[loop.IterVar()] = item
		if !body.holds(given) {
			return fmt.Sprintf("for %s, %s", show(item), body.explain(given))
		}
	}
	return ""
}

func show(value ref.Val) string {
	if value == nil {
		return "unknown"
	}
	switch native := value.Value().(type) {
	case *evidence.Job:
		return "job " + native.Name
	case evidence.Image:
		return "the image " + native.Name
	case evidence.Step:
		return fmt.Sprintf("the step %q", native.Name)
	}
	items, isList := value.(traits.Iterable)
	if !isList {
		return types.Format(value)
	}
	var shown []string
	for each := items.Iterator(); each.HasNext() == types.True && len(shown) < 20; {
		shown = append(shown, show(each.Next()))
	}
	return "[" + strings.Join(shown, ", ") + "]"
}
