package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/overloads"

	"github.com/patchbay/patchbay/internal/base/spell"
)

// This file reads what conditions say, without evaluating them.

// Warnings names the conditions that read a field which "user" does not have.
// Such a rule compiles, and then denies every call that reaches it.
func (rules Rules) Warnings() (warnings []string) {
	known := User{}.fields()
	names := slices.Sorted(maps.Keys(known))
	for i, r := range rules {
		if r.condition == nil {
			continue
		}
		for _, field := range r.condition.user.names {
			if _, isKnown := known[field]; !isKnown {
				hint := cmp.Or(spell.Hint(field, slices.Values(names)), "; the fields are "+strings.Join(names, ", "))
				warnings = append(warnings, fmt.Sprintf(`rule %d: "when" names user.%s, which does not exist%s`, i+1, field, hint))
			}
		}
	}
	return warnings
}

// namesRead are the members of a variable that a condition reads.
type namesRead struct {
	names []string
	// isWhole says that it also uses the variable in a way that can reach any member.
	isWhole bool
}

func (n namesRead) isAny() bool { return n.isWhole || len(n.names) > 0 }

// namesReadOf finds the members of a variable that a condition names, as in
// user.name, user.?name or user['name'].
func namesReadOf(variable string, condition *cel.Ast) (read namesRead) {
	isVariable := func(e ast.Expr) bool {
		return e.Kind() == ast.IdentKind && strings.TrimPrefix(e.AsIdent(), ".") == variable
	}
	lookups := []string{operators.Index, operators.OptIndex, operators.OptSelect}
	uses := 0
	ast.PreOrderVisit(condition.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch {
		case isVariable(e):
			uses++
		case e.Kind() == ast.SelectKind && isVariable(e.AsSelect().Operand()):
			read.names = append(read.names, e.AsSelect().FieldName())
		case e.Kind() == ast.CallKind && slices.Contains(lookups, e.AsCall().FunctionName()):
			if operands := e.AsCall().Args(); isVariable(operands[0]) && operands[1].Kind() == ast.LiteralKind {
				read.names = append(read.names, fmt.Sprint(operands[1].AsLiteral().Value()))
			}
		}
	}))
	read.isWhole = uses > len(read.names)
	slices.Sort(read.names)
	read.names = slices.Compact(read.names)
	return read
}

// canOutgrowInput reports whether a condition can take more than linear time in
// what it reads, which takes a loop or a regular expression.
func canOutgrowInput(condition *cel.Ast) bool {
	root := ast.NavigateAST(condition.NativeRep())
	return len(ast.MatchDescendants(root, ast.KindMatcher(ast.ComprehensionKind))) > 0 ||
		len(ast.MatchDescendants(root, ast.FunctionMatcher(overloads.Matches))) > 0
}
