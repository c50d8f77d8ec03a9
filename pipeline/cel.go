package pipeline

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/cost"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
	"cel.dev/cel-go/interpreter"
)

// maxExpressionSize bounds the text of one expression.
const maxExpressionSize = 4096

// CEL measures cost in units of about one operation.
const (
	// maxEstimatedCost bounds the worst case of one expression, as CEL estimates it.
	maxEstimatedCost = 1_000_000
	// maxCost bounds one evaluation.
	maxCost = 50_000
	// maxTotalCost bounds all evaluations of one pass.
	maxTotalCost = 1_000_000
	// estimatedSize is the length that the estimate assumes for a text or a list.
	estimatedSize = 100
)

var errTooCostly = errors.New("this expression is too costly to evaluate")

// valueList is a CEL variable that holds all values of one type that an expression reads.
type valueList struct {
	name     string
	itemType *cel.Type
}

// valueLists are the only variables that CEL knows. The type of params.x or needs.y depends on the pipeline, and to
// build a CEL environment for each would be slow. So replaceNames rewrites each name into an item of one of the lists.
var valueLists = [...]valueList{
	textType:     {"_text", cel.StringType},
	integerType:  {"_int", cel.IntType},
	fractionType: {"_double", cel.DoubleType},
	booleanType:  {"_bool", cel.BoolType},
}

// evaluator parses, compiles and runs the CEL expressions of one pipeline. It remembers the result of each of these
// steps, since the instances of a matrix repeat them. The zero value is ready for use.
type evaluator struct {
	env      *cel.Env
	parsed   map[string]*parsedExpression
	compiled map[string]*compiledExpression
	// currentRun is the run for which changed() is evaluated.
	currentRun *Run
	// totalCost is the cost of the current pass so far.
	totalCost uint64
}

// parsedExpression says what an expression reads.
type parsedExpression struct {
	// names holds the names in the order in which walkExpression visits them.
	names        []exprName
	callsChanged bool
	// isName is true for an expression that is one name and nothing else.
	isName bool
	err    error
}

// compiledExpression is an expression whose types are checked.
type compiledExpression struct {
	program    cel.Program
	resultType valueType
	err        error
	// results holds the result for each list of values that the program has run with.
	results map[string]exprValue
}

// setUp builds the CEL environment at the first expression, so that a pipeline without any does not wait for it.
func (e *evaluator) setUp() {
	if e.env != nil {
		return
	}
	changed := cel.UnaryBinding(e.callChanged)
	options := []cel.EnvOption{
		ext.Strings(),
		cel.CrossTypeNumericComparisons(true),
		cel.ParserExpressionSizeLimit(maxExpressionSize),
		cel.ParserRecursionLimit(maxNesting),
		cel.ASTValidators(cel.ValidateRegexLiterals()),
		cel.Function("changed",
			cel.Overload("changed_glob", []*cel.Type{cel.StringType}, cel.BoolType, changed),
			cel.Overload("changed_globs", []*cel.Type{cel.ListType(cel.StringType)}, cel.BoolType, changed)),
	}
	for _, list := range valueLists {
		options = append(options, cel.Variable(list.name, cel.ListType(list.itemType)))
	}

	env, err := cel.NewEnv(options...)
	if err != nil {
		panic(err) // The options are constant.
	}
	e.env = env
	e.parsed = map[string]*parsedExpression{}
	e.compiled = map[string]*compiledExpression{}
}

// setRun sets the run for which changed() is evaluated. It forgets the results of any other run, for which changed()
// may differ.
func (e *evaluator) setRun(run *Run) {
	if e.currentRun != run {
		e.currentRun = run
		clear(e.compiled)
	}
}

// callChanged implements the function changed(), whose argument is a glob or a list of globs.
func (e *evaluator) callChanged(argument ref.Val) ref.Val {
	globs := []string{fmt.Sprint(argument.Value())}
	if list, err := argument.ConvertToNative(reflect.TypeOf(globs)); err == nil {
		globs = list.([]string)
	}
	changed, err := e.currentRun.anyChanged(globs)
	if err != nil {
		return types.WrapErr(err)
	}
	return types.Bool(changed)
}

// parse checks an expression's syntax, and finds what it reads.
func (e *evaluator) parse(expression string) *parsedExpression {
	e.setUp()
	if known := e.parsed[expression]; known != nil {
		return known
	}
	parsed := &parsedExpression{}
	e.parsed[expression] = parsed

	tree, issues := e.env.Parse(expression)
	if issues.Err() != nil {
		parsed.err = firstIssue(issues)
		return parsed
	}
	root := tree.NativeRep().Expr()
	parsed.isName = nameOf(root) != nil
	walkExpression(root, nil, func(found ast.Expr, name exprName) {
		if name != nil {
			parsed.names = append(parsed.names, name)
		} else if found.AsCall().FunctionName() == "changed" {
			parsed.callsChanged = true
		}
	})
	return parsed
}

// compile checks the types and the cost of an expression that has been parsed. Of the values, which are those of the
// expression's names, it uses only the types.
func (e *evaluator) compile(expression string, values []exprValue) *compiledExpression {
	signature := expression + "\x00"
	for _, value := range values {
		signature += strconv.Itoa(int(value.kind))
	}
	if known := e.compiled[signature]; known != nil {
		return known
	}

	compiled := &compiledExpression{results: map[string]exprValue{}}
	compiled.program, compiled.resultType, compiled.err = e.newProgram(expression, values)
	e.compiled[signature] = compiled
	return compiled
}

func (e *evaluator) newProgram(expression string, values []exprValue) (cel.Program, valueType, error) {
	// The tree is parsed anew because replaceNames changes it.
	tree, _ := e.env.Parse(expression)
	replaceNames(tree.NativeRep(), values)
	checked, issues := e.env.Check(tree)
	if issues.Err() != nil {
		return nil, invalidType, firstIssue(issues)
	}

	estimate, err := e.env.EstimateCost(checked, sizeEstimator{})
	if err != nil || estimate.Max > maxEstimatedCost {
		return nil, invalidType, errTooCostly
	}
	if loopsOverMapping(checked.NativeRep()) {
		return nil, invalidType, errors.New("a mapping's keys come in no fixed order; loop over a list")
	}
	resultType := valueTypeOf(checked.OutputType())
	if resultType == invalidType {
		return nil, invalidType, fmt.Errorf("it gives %s, and not text, a number or a boolean", checked.OutputType())
	}

	program, err := e.env.Program(checked, cel.CostLimit(maxCost))
	return program, resultType, err
}

// valueTypeOf returns invalidType for a CEL type that no value of a pipeline has, such as a list.
func valueTypeOf(celType *cel.Type) valueType {
	for kind, list := range valueLists {
		if list.itemType.IsExactType(celType) {
			return valueType(kind)
		}
	}
	return invalidType
}

// sizeEstimator has CEL estimate costs for values of ordinary length.
type sizeEstimator struct{}

func (sizeEstimator) EstimateSize(cost.AstNode) *cost.SizeEstimate {
	return &cost.SizeEstimate{Max: estimatedSize}
}

func (sizeEstimator) EstimateCallCost(string, string, *cost.AstNode, []cost.AstNode) *cost.CallEstimate {
	return nil
}

// run evaluates an expression. The values are those of its names, and must all be known.
func (e *evaluator) run(compiled *compiledExpression, values []exprValue) (exprValue, error) {
	key := fmt.Sprintf("%#v", values)
	if result, known := compiled.results[key]; known {
		return result, nil
	}
	if e.totalCost > maxTotalCost {
		return exprValue{}, errors.New("together, the expressions up to this one are too costly to evaluate")
	}

	out, details, err := compiled.program.Eval(celVariables(values))
	if details != nil && details.ActualCost() != nil {
		e.totalCost += *details.ActualCost()
	}
	canceled, isCanceled := errors.AsType[interpreter.EvalCancelledError](err)
	if isCanceled && canceled.Cause == interpreter.CostLimitExceeded {
		e.totalCost += maxCost
		return exprValue{}, errTooCostly
	}
	if err != nil {
		return exprValue{}, err
	}

	result := exprValue{kind: compiled.resultType, text: formatResult(out)}
	compiled.results[key] = result
	return result, nil
}

// celVariables sorts values into valueLists, in the order that replaceNames expects.
func celVariables(values []exprValue) map[string]any {
	var items [len(valueLists)][]ref.Val
	for _, value := range values {
		converted := types.String(value.text).ConvertToType(valueLists[value.kind].itemType)
		items[value.kind] = append(items[value.kind], converted)
	}

	variables := map[string]any{}
	for kind, list := range valueLists {
		variables[list.name] = items[kind]
	}
	return variables
}

func formatResult(result ref.Val) string {
	if fraction, ok := result.(types.Double); ok {
		// CEL would write a large or small number with an exponent.
		return strconv.FormatFloat(float64(fraction), 'f', -1, 64)
	}
	return fmt.Sprint(result.ConvertToType(types.StringType).Value())
}

// celIssue is a mistake that CEL has found while it parsed or checked an expression.
type celIssue struct {
	message string
	// isTypeMismatch is true if an operator or function does not take the types that it is given.
	isTypeMismatch bool
}

func (i *celIssue) Error() string { return i.message }

// operatorPattern matches an operator as CEL's messages spell it, such as '_==_'.
var operatorPattern = regexp.MustCompile(`'_?(\W{1,2})_'`)

// firstIssue returns the first of CEL's issues, without the parts that mean nothing to a pipeline's author.
//
// CEL's issues have no codes, so this function alone matches their text. TestFirstIssueKnowsCELsMessages provokes
// each message from the library.
func firstIssue(issues *cel.Issues) *celIssue {
	message := strings.TrimPrefix(issues.Errors()[0].Message, "Syntax error: ")
	message, _, _ = strings.Cut(message, " (in container")
	message, _, _ = strings.Cut(message, " expecting {")
	return &celIssue{
		message:        operatorPattern.ReplaceAllString(message, "'$1'"),
		isTypeMismatch: strings.Contains(message, "no matching overload"),
	}
}
