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

// maxShownItems is how many items of a list an explanation shows.
const maxShownItems = 20

// compilePart compiles a subexpression of the condition as a condition of its own.
func (c *condition) compilePart(env *cel.Env, expr ast.Expr) (*condition, error) {
	text, err := parser.Unparse(expr, c.tree.NativeRep().SourceInfo(), parser.WrapOnOperators())
	if err != nil {
		return nil, err
	}
	return compileIn(env, text)
}

// explain returns why a condition does not hold: the part of it that fails, and the values that this part reads.
func (c *condition) explain(values variables) string {
	_, evalErr := c.evaluate(values)
	if _, tooCostly := errors.AsType[interpreter.EvalCancelledError](evalErr); tooCostly {
		return "it is too costly to evaluate"
	}

	root := c.tree.NativeRep().Expr()
	macro, isMacro := c.tree.NativeRep().SourceInfo().GetMacroCall(root.ID())
	if isMacro && macro.AsCall().FunctionName() == operators.All {
		if reason := c.explainAll(root.AsComprehension(), values); reason != "" {
			return reason
		}
	}

	// For an expression that is no call, AsCall returns a call without a name or arguments.
	call := root.AsCall()
	if call.FunctionName() == operators.LogicalAnd || call.FunctionName() == operators.LogicalOr {
		return c.explainLogical(call, values)
	}
	if evalErr == nil {
		return c.explainOperands(call, values)
	}
	if key, isMissing := missingKey(evalErr); isMissing {
		return fmt.Sprintf("%s cannot be told: the evidence has nothing on %q", c.text, key)
	}
	return fmt.Sprintf("%s cannot be told: %v", c.text, evalErr)
}

// missingKey returns the key that a map lacked, if that is why an evaluation has failed. CEL exports no type or code
// for this error, so its text has to be matched.
func missingKey(err error) (key string, isMissing bool) {
	return strings.CutPrefix(err.Error(), "no such key: ")
}

// explainLogical explains the first operand of && that fails, or each operand of ||.
func (c *condition) explainLogical(call ast.CallExpr, values variables) string {
	var reasons []string
	for _, operand := range call.Args() {
		part, err := c.compilePart(c.env, operand)
		if err != nil || part.holds(values) {
			continue
		}
		reasons = append(reasons, part.explain(values))
		if call.FunctionName() == operators.LogicalAnd {
			break
		}
	}
	return strings.Join(reasons, ", and ")
}

// explainOperands gives the value of each operand of a call, except for literals.
func (c *condition) explainOperands(call ast.CallExpr, values variables) string {
	operands := call.Args()
	if call.IsMemberFunction() {
		operands = append([]ast.Expr{call.Target()}, operands...)
	}
	var reasons []string
	for _, operand := range operands {
		// The items of a list tell more than their number.
		if inner := operand.AsCall(); inner.FunctionName() == "size" && len(inner.Args()) == 1 {
			operand = inner.Args()[0]
		}
		if operand.Kind() == ast.LiteralKind || operand.Kind() == ast.ListKind {
			continue
		}
		part, err := c.compilePart(c.env, operand)
		if err != nil {
			continue
		}
		value, _ := part.evaluate(values)
		reasons = append(reasons, fmt.Sprintf("%s is %.200s", part.text, formatValue(value)))
	}
	if len(reasons) == 0 {
		return c.text + " is false"
	}
	return strings.Join(reasons, ", and ")
}

// explainAll explains the first item for which the body of an `all` macro does not hold. It returns "" if it finds no
// such item.
func (c *condition) explainAll(loop ast.ComprehensionExpr, values variables) string {
	list, err := c.compilePart(c.env, loop.IterRange())
	if err != nil {
		return ""
	}
	itemTypes := list.tree.OutputType().Parameters()
	if len(itemTypes) == 0 {
		return ""
	}
	env, err := c.env.Extend(cel.Variable(loop.IterVar(), itemTypes[0]))
	if err != nil {
		return ""
	}
	// The macro expands to a loop whose step is `result && body`.
	body, err := c.compilePart(env, loop.LoopStep().AsCall().Args()[1])
	if err != nil {
		return ""
	}
	listValue, _ := list.evaluate(values)
	items, isList := listValue.(traits.Iterable)
	if !isList {
		return ""
	}

	values = maps.Clone(values)
	iterator := items.Iterator()
	for iterator.HasNext() == types.True {
		item := iterator.Next()
		values[loop.IterVar()] = item
		if !body.holds(values) {
			return fmt.Sprintf("for %s, %s", formatValue(item), body.explain(values))
		}
	}
	return ""
}

// formatValue returns a value as an explanation shows it. A job, an image or a step is shown by its name.
func formatValue(value ref.Val) string {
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
	iterator := items.Iterator()
	for iterator.HasNext() == types.True && len(shown) < maxShownItems {
		shown = append(shown, formatValue(iterator.Next()))
	}
	return "[" + strings.Join(shown, ", ") + "]"
}
