package policy

import (
	"fmt"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"

	"github.com/patchbay/patchbay/internal/base/subpath"
)

// maxCost stops a condition that a huge argument would keep busy.
const maxCost = 1_000_000

var environment = sync.OnceValues(func() (*cel.Env, error) {
	object := cel.MapType(cel.StringType, cel.DynType)
	return cel.NewEnv(
		cel.Variable("args", object),
		cel.Variable("user", object),
		cel.CrossTypeNumericComparisons(true),
		cel.OptionalTypes(),
		cel.ASTValidators(cel.ValidateRegexLiterals()),
		cel.Function("within", cel.Overload("within", []*cel.Type{cel.StringType, cel.StringType}, cel.BoolType,
			cel.BinaryBinding(func(path, dir ref.Val) ref.Val {
				return types.Bool(subpath.Within(string(path.(types.String)), string(dir.(types.String))))
			}))),
	)
})

// A condition is a rule's "when", compiled.
type condition struct {
	program cel.Program
	// args and user say what it reads of the two variables.
	args, user namesRead
	// byUser keeps the verdict that each User gets without arguments. Lists ask for it once for each tool.
	byUser sync.Map
}

// A verdict is whether a condition holds, or why that cannot be said.
type verdict struct {
	holds bool
	err   error
}

func compileCondition(source string) (*condition, error) {
	env, err := environment()
	if err != nil {
		return nil, err
	}
	ast, issues := env.Compile(source)
	if issues.Err() != nil {
		return nil, fmt.Errorf(`"when" is not a CEL condition over args.NAME, user.name, user.role, user.agent and user.organizations: %w`, issues.Err())
	}
	if t := ast.OutputType(); t != cel.BoolType && t != cel.DynType {
		return nil, fmt.Errorf(`"when" gives a %s; it must give true or false`, t)
	}
	c := &condition{args: namesReadOf("args", ast), user: namesReadOf("user", ast)}
	options := []cel.ProgramOption{cel.EvalOptions(cel.OptOptimize)}
	if canOutgrowInput(ast) { // Counting the cost takes longer than a simple condition does.
		options = append(options, cel.CostLimit(maxCost))
	}
	c.program, err = env.Program(ast, options...)
	return c, err
}

// withoutArguments evaluates the condition for a call whose arguments are not
// known. It fails if it needs them. A nil condition always holds.
func (c *condition) withoutArguments(user User) verdict {
	if c == nil {
		return verdict{holds: true}
	}
	known, isKnown := c.byUser.Load(user)
	if !isKnown {
		known, _ = c.byUser.LoadOrStore(user, c.evaluate(&variables{user: user}))
	}
	return known.(verdict)
}

// forCall evaluates the condition for a call.
func (c *condition) forCall(arguments []byte, user User) verdict {
	if c == nil || !c.args.isAny() {
		return c.withoutArguments(user)
	}
	args, err := parseArguments(arguments, c.args)
	if err != nil {
		return verdict{err: err}
	}
	return c.evaluate(&variables{user: user, args: args, hasArgs: true})
}

func (c *condition) evaluate(in *variables) verdict {
	result, _, err := c.program.Eval(in)
	if err != nil {
		return verdict{err: err}
	}
	holds, ok := result.(types.Bool)
	if !ok {
		return verdict{err: fmt.Errorf("the condition gave a %s, not true or false", result.Type().TypeName())}
	}
	return verdict{holds: bool(holds)}
}

// variables is a cel.Activation, which makes a value only when a condition asks for it.
type variables struct {
	user    User
	args    map[string]any
	hasArgs bool
}

func (v *variables) ResolveName(name string) (any, bool) {
	switch name {
	case "args":
		return v.args, v.hasArgs
	case "user":
		return v.user.fields(), true
	}
	return nil, false
}

func (*variables) Parent() cel.Activation { return nil }
