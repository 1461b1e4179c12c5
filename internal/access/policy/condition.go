package policy

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"github.com/go-json-experiment/json/jsontext"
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
				return types.Bool(within(string(path.(types.String)), string(dir.(types.String))))
			}))),
	)
})

// within reports whether path is dir or below it, once both are cleaned. It
// does not look at the disk, which may be another machine's.
func within(path, dir string) bool {
	rel, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(rel)
}

func (r *rule) compileCondition() error {
	env, err := environment()
	if err != nil {
		return err
	}
	ast, issues := env.Compile(r.When)
	if issues.Err() != nil {
		return fmt.Errorf(`"when" is not a CEL condition over args.NAME, user.name, user.role, user.agent and user.organizations: %w`, issues.Err())
	}
	if t := ast.OutputType(); t != cel.BoolType && t != cel.DynType {
		return fmt.Errorf(`"when" gives a %s; it must give true or false`, t)
	}
	r.userFields, r.readsArguments = userFieldsIn(ast), readsArguments(ast)
	r.condition, err = env.Program(ast, cel.CostLimit(maxCost), cel.EvalOptions(cel.OptOptimize))
	return err
}

// An input is one call as CEL's variables, or the reason that it cannot be.
type input struct {
	variables map[string]any
	err       error
}

func newInput(arguments []byte, user User) *input {
	args, err := parseArguments(arguments)
	return &input{err: err, variables: map[string]any{
		"args": args,
		"user": user.fields(),
	}}
}

func (in *input) satisfies(condition cel.Program) (bool, error) {
	if in.err != nil {
		return false, in.err
	}
	result, _, err := condition.Eval(in.variables)
	if err != nil {
		return false, err
	}
	holds, ok := result.(types.Bool)
	if !ok {
		return false, fmt.Errorf("the condition gave a %s, not true or false", result.Type().TypeName())
	}
	return bool(holds), nil
}

// parseArguments refuses a name that is given twice, in any case: the server
// might read the one that the condition did not.
func parseArguments(raw []byte) (map[string]any, error) {
	if len(raw) == 0 {
		return nil, nil
	}
	value, err := parseValue(jsontext.NewDecoder(bytes.NewBuffer(raw)))
	if err != nil || value == nil {
		return nil, err
	}
	args, ok := value.(map[string]any)
	if !ok {
		return nil, errors.New("the arguments are not an object")
	}
	seen := map[string]bool{}
	for name := range args {
		folded := strings.ToLower(strings.ToUpper(name))
		if seen[folded] {
			return nil, fmt.Errorf("the argument %q is given twice", folded)
		}
		seen[folded] = true
	}
	return args, nil
}

// parseValue reads JSON into the dynamic values that CEL takes, and keeps
// integers exact.
func parseValue(d *jsontext.Decoder) (any, error) {
	token, err := d.ReadToken()
	if err != nil {
		return nil, err
	}
	switch token.Kind() {
	case '{':
		object := map[string]any{}
		for d.PeekKind() != '}' {
			key, err := d.ReadToken()
			if err != nil {
				return nil, err
			}
			name := key.String()
			object[name], err = parseValue(d)
			if err != nil {
				return nil, err
			}
		}
		_, err := d.ReadToken()
		return object, err
	case '[':
		list := []any{}
		for d.PeekKind() != ']' {
			element, err := parseValue(d)
			if err != nil {
				return nil, err
			}
			list = append(list, element)
		}
		_, err := d.ReadToken()
		return list, err
	case '0':
		if n, err := strconv.ParseInt(token.String(), 10, 64); err == nil {
			return n, nil
		}
		if n, err := strconv.ParseUint(token.String(), 10, 64); err == nil {
			return n, nil
		}
		return strconv.ParseFloat(token.String(), 64)
	case '"':
		return token.String(), nil
	case 'n':
		return nil, nil
	}
	return token.Bool(), nil
}
