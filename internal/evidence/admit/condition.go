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
	maxConditionLength = 8192
	maxNesting         = 32
	// maxCost bounds one evaluation. A unit is about one operation.
	maxCost = 1_000_000
)

// variables holds the values that a condition can read, in the form that CEL takes.
type variables map[string]any

// environment declares the variables and functions of conditions. CEL knows a Go type by the name of its package and
// its own name, and a field by its JSON tag.
var environment = sync.OnceValue(func() *cel.Env {
	jobType := cel.ObjectType("evidence.Job")
	env, err := cel.NewEnv(
		ext.NativeTypes(
			types.ParseStructTag("json"),
			reflect.TypeFor[evidence.Job](),
			reflect.TypeFor[evidence.SealedRun](),
		),
		ext.Strings(),
		cel.CrossTypeNumericComparisons(true),
		cel.EnableMacroCallTracking(),
		cel.ASTValidators(cel.ValidateRegexLiterals()),
		cel.ParserExpressionSizeLimit(maxConditionLength),
		cel.ParserRecursionLimit(maxNesting),
		cel.Variable("subject", cel.ObjectType("evidence.Subject")),
		cel.Variable("run", cel.ObjectType("evidence.SealedRun")),
		cel.Variable("job", jobType),
		cel.Variable("chain", cel.ListType(jobType)),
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

// strictReports is a type provider that makes it an error to read a report that a job lacks. CEL would give zeros
// for the missing report, and "no findings" would then hold for a scan that never ran.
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

// condition is a CEL expression that has been type-checked and compiled.
type condition struct {
	env     *cel.Env
	text    string
	tree    *cel.Ast
	program cel.Program
}

// compile compiles the condition of a rule, which must give true or false.
func compile(text string) (*condition, error) {
	compiled, err := compileIn(environment(), text)
	if err != nil {
		return nil, err
	}
	if outputType := compiled.tree.OutputType(); !outputType.IsExactType(cel.BoolType) {
		return nil, fmt.Errorf("it gives %s, and must give true or false", outputType)
	}
	// CEL reads the fields of a value of unknown type without asking strictReports.
	for _, expr := range ast.MatchDescendants(ast.NavigateAST(compiled.tree.NativeRep()), ast.AllMatcher()) {
		if expr.Type().Kind() == types.DynKind && (expr.Kind() == ast.SelectKind || expr.Kind() == ast.CallKind) {
			return nil, errors.New("it reads a value whose type is not known")
		}
	}
	return compiled, nil
}

// compileIn compiles an expression of any type.
func compileIn(env *cel.Env, text string) (*condition, error) {
	tree, issues := env.Compile(text)
	if issues.Err() != nil {
		return nil, describeIssue(issues.Errors()[0])
	}
	program, err := env.Program(tree, cel.CostLimit(maxCost))
	if err != nil {
		return nil, err
	}
	oneLine := strings.Join(strings.Fields(text), " ")
	return &condition{env: env, text: oneLine, tree: tree, program: program}, nil
}

// describeIssue words a mistake that the compiler has found, with its position if it has one.
func describeIssue(issue *cel.Error) error {
	location := issue.Location
	if location.Line() < 1 {
		return errors.New(issue.Message)
	}
	return fmt.Errorf("%.300s, at %d:%d of the condition", issue.Message, location.Line(), location.Column()+1)
}

func (c *condition) evaluate(values variables) (ref.Val, error) {
	value, _, err := c.program.Eval(map[string]any(values))
	return value, err
}

// holds reports whether the condition is true. A condition whose evaluation fails does not hold.
func (c *condition) holds(values variables) bool {
	value, err := c.evaluate(values)
	return err == nil && value == types.True
}
