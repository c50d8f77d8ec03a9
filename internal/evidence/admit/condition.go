package admit

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/ext"

	"github.com/ingot-ci/ingot/internal/evidence"
)

const (
	maxCondition = 8192
	maxNesting   = 32
	// maxCost bounds one evaluation. A unit is about one operation.
	maxCost = 1_000_000
)

// facts holds the values of a condition's variables, in the form that CEL takes.
type facts map[string]any

var environment = sync.OnceValue(func() *cel.Env {
	jobType := cel.ObjectType("evidence.Job")
	env, err := cel.NewEnv(
		ext.NativeTypes(types.ParseStructTag("json"), reflect.TypeFor[evidence.Job](),
			reflect.TypeFor[evidence.SealedRun]()),
		ext.Strings(), cel.CrossTypeNumericComparisons(true), cel.EnableMacroCallTracking(),
		cel.ASTValidators(cel.ValidateRegexLiterals()),
		cel.ParserExpressionSizeLimit(maxCondition), cel.ParserRecursionLimit(maxNesting),
		cel.Variable("subject", cel.ObjectType("evidence.Subject")),
		cel.Variable("run", cel.ObjectType("evidence.SealedRun")),
		cel.Variable("job", jobType), cel.Variable("chain", cel.ListType(jobType)),
		cel.Variable("jobs", cel.MapType(cel.StringType, jobType)),
		cel.Variable("now", cel.TimestampType),
		func(env *cel.Env) (*cel.Env, error) {
			return cel.CustomTypeProvider(strictReports{env.CELTypeProvider()})(env)
		},
	)
	if err != nil {
		panic(err) // The options are constant.
	}
	return env
})

// strictReports makes it an error to read a report that a job lacks. CEL would
// give zeros, and "no findings" would then hold for a scan that never ran.
type strictReports struct{ types.Provider }

func (p strictReports) FindStructFieldType(structType, name string) (*types.FieldType, bool) {
	field, found := p.Provider.FindStructFieldType(structType, name)
	if !found || structType != "findings.Summary" || field.Type.Kind() != types.StructKind {
		return field, found
	}
	strict := *field
	strict.GetFrom = func(summary any) (any, error) {
		if !field.IsSet(summary) {
			return nil, fmt.Errorf("the job has no %s report", name)
		}
		return field.GetFrom(summary)
	}
	return &strict, true
}

// condition is an expression that has been checked.
type condition struct {
	env     *cel.Env
	text    string
	tree    *cel.Ast
	program cel.Program
}

func compile(text string) (*condition, error) {
	c, err := compileIn(environment(), text)
	if err != nil {
		return nil, err
	} else if !c.tree.OutputType().IsExactType(cel.BoolType) {
		return nil, fmt.Errorf("it gives %s, and must give true or false", c.tree.OutputType())
	}
	// Without a type, a field is not read through strictReports.
	for _, e := range ast.MatchDescendants(ast.NavigateAST(c.tree.NativeRep()), ast.AllMatcher()) {
		if e.Type().Kind() == types.DynKind && (e.Kind() == ast.SelectKind || e.Kind() == ast.CallKind) {
			return nil, errors.New("it reads a value whose type is not known")
		}
	}
	return c, nil
}

func compileIn(env *cel.Env, text string) (*condition, error) {
	tree, issues := env.Compile(text)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		message, _, _ := strings.Cut(first.Message, " (in container")
		if first.Location.Line() < 1 {
			return nil, errors.New(message)
		}
		return nil, fmt.Errorf("%.300s, at %d:%d of the condition", message, first.Location.Line(),
			first.Location.Column()+1)
	}
	program, err := env.Program(tree, cel.CostLimit(maxCost))
	return &condition{env, strings.Join(strings.Fields(text), " "), tree, program}, err
}

func (c *condition) evaluate(given facts) (ref.Val, error) {
	value, _, err := c.program.Eval(map[string]any(given))
	return value, err
}

// holds is false for any error.
func (c *condition) holds(given facts) bool {
	value, err := c.evaluate(given)
	return err == nil && value == types.True
}
