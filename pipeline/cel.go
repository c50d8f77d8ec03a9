package pipeline

import (
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/cost"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"
)

const (
	maxExpression = 4096
	// maxEstimate bounds the worst case of one expression, maxCost one
	// evaluation, and maxTotalCost those of one pass. A unit is about one operation.
	maxEstimate  = 1_000_000
	maxCost      = 50_000
	maxTotalCost = 1_000_000
)

var errCostly = errors.New("this expression is too costly to evaluate")

// valueType is the type of what an expression reads or gives.
type valueType int

const (
	textType valueType = iota
	integerType
	fractionType
	booleanType
)

// value keeps the text that was typed, so that 1.20 is written out as 1.20.
type value struct {
	kind valueType
	text string
	// unknown is true for a value that a later pass supplies.
	unknown bool
}

// The types of params.x or needs.y depend on the pipeline, and building a CEL
// environment for each would be slow. So each such name is rewritten into an
// item of one of these lists.
var slots = [...]slot{
	textType:     {"_text", cel.StringType},
	integerType:  {"_int", cel.IntType},
	fractionType: {"_double", cel.DoubleType},
	booleanType:  {"_bool", cel.BoolType},
}

type slot struct {
	name string
	item *cel.Type
}

// evaluator compiles and runs the CEL of one pipeline. It remembers its work,
// since the instances of a matrix repeat it.
type evaluator struct {
	env      *cel.Env
	changed  func(globs []string) (bool, error)
	parsed   map[string]*parsed
	compiled map[string]*compiled
	spent    uint64
	// owner is the run whose results compiled holds.
	owner *Run
}

// parsed is what an expression reads.
type parsed struct {
	// names holds each name as its parts, such as [needs build status].
	names        [][]string
	callsChanged bool
	// isName is true for an expression that is one name and nothing else.
	isName bool
	err    error
}

type compiled struct {
	program cel.Program
	gives   valueType
	err     error
	results map[string]value
}

func (e *evaluator) init() {
	if e.env != nil {
		return
	}
	changed := cel.UnaryBinding(func(argument ref.Val) ref.Val {
		globs := []string{fmt.Sprint(argument.Value())}
		if list, err := argument.ConvertToNative(reflect.TypeOf(globs)); err == nil {
			globs = list.([]string)
		}
		result, err := e.changed(globs)
		if err != nil {
			return types.WrapErr(err)
		}
		return types.Bool(result)
	})
	options := []cel.EnvOption{
		ext.Strings(), cel.CrossTypeNumericComparisons(true), cel.ParserExpressionSizeLimit(maxExpression),
		cel.ParserRecursionLimit(maxNesting),
		cel.ASTValidators(cel.ValidateRegexLiterals()),
		cel.Function("changed",
			cel.Overload("changed_glob", []*cel.Type{cel.StringType}, cel.BoolType, changed),
			cel.Overload("changed_globs", []*cel.Type{cel.ListType(cel.StringType)}, cel.BoolType, changed)),
	}
	for _, slot := range slots {
		options = append(options, cel.Variable(slot.name, cel.ListType(slot.item)))
	}
	env, err := cel.NewEnv(options...)
	if err != nil {
		panic(err) // The options are constant.
	}
	e.env = env
	e.parsed = map[string]*parsed{}
	e.compiled = map[string]*compiled{}
}

func (e *evaluator) parse(text string) *parsed {
	e.init()
	p := e.parsed[text]
	if p != nil {
		return p
	}
	p = &parsed{}
	e.parsed[text] = p
	tree, issues := e.env.Parse(text)
	if issues.Err() != nil {
		p.err = firstIssue(issues)
		return p
	}
	root := tree.NativeRep().Expr()
	p.isName = nameOf(root) != nil
	walkNames(root, nil, func(found ast.Expr, name []string) {
		if name == nil {
			p.callsChanged = p.callsChanged || found.AsCall().FunctionName() == "changed"
		} else {
			p.names = append(p.names, name)
		}
	})
	return p
}

// operatorName is how CEL's messages spell an operator, as in '_==_'.
var operatorName = regexp.MustCompile(`'_?(\W{1,2})_'`)

func firstIssue(issues *cel.Issues) error {
	message := strings.TrimPrefix(issues.Errors()[0].Message, "Syntax error: ")
	message, _, _ = strings.Cut(message, " (in container")
	message, _, _ = strings.Cut(message, " expecting {")
	return errors.New(operatorName.ReplaceAllString(message, "'$1'"))
}

// nameOf returns the parts of a.b["c"], or nil for any other expression.
func nameOf(e ast.Expr) []string {
	var operand ast.Expr
	var last string
	switch {
	case e.Kind() == ast.IdentKind:
		return []string{e.AsIdent()}
	case e.Kind() == ast.SelectKind && !e.AsSelect().IsTestOnly():
		operand = e.AsSelect().Operand()
		last = e.AsSelect().FieldName()
	case e.Kind() == ast.CallKind && e.AsCall().FunctionName() == operators.Index:
		key, isText := e.AsCall().Args()[1].AsLiteral().(types.String)
		if !isText {
			return nil
		}
		operand = e.AsCall().Args()[0]
		last = string(key)
	default:
		return nil
	}
	if name := nameOf(operand); name != nil {
		return append(name, last)
	}
	return nil
}

// walkNames visits each name that the expression does not bind itself, and,
// with a nil name, each call.
func walkNames(e ast.Expr, bound []string, visit func(ast.Expr, []string)) {
	if name := nameOf(e); name != nil {
		if !slices.Contains(bound, name[0]) {
			visit(e, name)
		}
		return
	}
	var children []ast.Expr
	switch e.Kind() {
	case ast.SelectKind:
		children = []ast.Expr{e.AsSelect().Operand()}
	case ast.ListKind:
		children = e.AsList().Elements()
	case ast.MapKind:
		for _, entry := range e.AsMap().Entries() {
			children = append(children, entry.AsMapEntry().Key(), entry.AsMapEntry().Value())
		}
	case ast.CallKind:
		visit(e, nil)
		children = e.AsCall().Args()
		if e.AsCall().IsMemberFunction() {
			children = slices.Concat([]ast.Expr{e.AsCall().Target()}, children)
		}
	case ast.ComprehensionKind:
		loop := e.AsComprehension()
		walkNames(loop.IterRange(), bound, visit)
		bound = slices.Concat(bound, []string{loop.IterVar(), loop.AccuVar()})
		children = []ast.Expr{loop.AccuInit(), loop.LoopCondition(), loop.LoopStep(), loop.Result()}
	}
	for _, child := range children {
		walkNames(child, bound, visit)
	}
}

// compile checks an expression's types, given the values of its names in order.
func (e *evaluator) compile(text string, values []value) *compiled {
	signature := text + "\x00"
	for _, v := range values {
		signature += strconv.Itoa(int(v.kind))
	}
	c := e.compiled[signature]
	if c != nil {
		return c
	}
	c = &compiled{results: map[string]value{}}
	e.compiled[signature] = c

	tree, _ := e.env.Parse(text)
	factory := ast.NewExprFactory()
	id := ast.MaxID(tree.NativeRep())
	index := 0
	var used [len(slots)]int
	walkNames(tree.NativeRep().Expr(), nil, func(found ast.Expr, name []string) {
		if name != nil {
			kind := values[index].kind
			found.SetKindCase(factory.NewCall(found.ID(), operators.Index, factory.NewIdent(id, slots[kind].name),
				factory.NewLiteral(id+1, types.Int(used[kind]))))
			index = index + 1
			id = id + 2
			used[kind]++
		}
	})
	checked, issues := e.env.Check(tree)
	if issues.Err() != nil {
		c.err = firstIssue(issues)
		return c
	}
	c.gives = valueType(slices.IndexFunc(slots[:],
		func(s slot) bool { return s.item.IsExactType(checked.OutputType()) }))
	switch estimate, err := e.env.EstimateCost(checked, shortTexts{}); {
	case err != nil || estimate.Max > maxEstimate:
		c.err = errCostly
	case loopsOverMapping(checked.NativeRep()):
		c.err = errors.New("a mapping's keys come in no fixed order; loop over a list")
	case c.gives < 0:
		c.err = fmt.Errorf("it gives %s, and not text, a number or a boolean", checked.OutputType())
	default:
		c.program, c.err = e.env.Program(checked, cel.CostLimit(maxCost))
	}
	return c
}

// loopsOverMapping finds what could give another value, and so another key, in each run.
func loopsOverMapping(tree *ast.AST) bool {
	loops := ast.MatchDescendants(ast.NavigateAST(tree), ast.KindMatcher(ast.ComprehensionKind))
	return slices.ContainsFunc(loops, func(loop ast.NavigableExpr) bool {
		return tree.GetType(loop.AsComprehension().IterRange().ID()).Kind() != types.ListKind
	})
}

// shortTexts has CEL estimate costs for values of ordinary length.
type shortTexts struct{}

func (shortTexts) EstimateSize(cost.AstNode) *cost.SizeEstimate {
	return &cost.SizeEstimate{Max: 100}
}

func (shortTexts) EstimateCallCost(string, string, *cost.AstNode, []cost.AstNode) *cost.CallEstimate {
	return nil
}

// run evaluates an expression, all of whose values are known.
func (e *evaluator) run(c *compiled, values []value) (value, error) {
	key := fmt.Sprintf("%#v", values)
	if result, known := c.results[key]; known {
		return result, nil
	}
	if e.spent > maxTotalCost {
		return value{}, errors.New("together, the expressions up to this one are too costly to evaluate")
	}
	var lists [len(slots)][]ref.Val
	for _, v := range values {
		lists[v.kind] = append(lists[v.kind], v.cel())
	}
	variables := map[string]any{}
	for kind, slot := range slots {
		variables[slot.name] = lists[kind]
	}
	out, details, err := c.program.Eval(variables)
	if details != nil && details.ActualCost() != nil {
		e.spent += *details.ActualCost()
	}
	if err != nil && strings.Contains(err.Error(), "cost limit") {
		e.spent = e.spent + maxCost
		err = errCostly
	}
	if err != nil {
		return value{}, err
	}
	text := fmt.Sprint(out.ConvertToType(types.StringType).Value())
	if fraction, isFraction := out.(types.Double); isFraction {
		text = strconv.FormatFloat(float64(fraction), 'f', -1, 64)
	}
	c.results[key] = value{kind: c.gives, text: text}
	return c.results[key], nil
}

func (v value) cel() ref.Val {
	return types.String(v.text).ConvertToType(slots[v.kind].item)
}
