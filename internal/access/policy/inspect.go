package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"

	"github.com/patchbay/patchbay/internal/base/spell"
	"github.com/patchbay/patchbay/internal/config"
)

// The values of a rule's "approver". A rule that names none is for admins to answer.
const (
	approverAdmin = "admin"
	approverSelf  = "self"
)

func checkApprover(r config.Rule) error {
	switch {
	case r.Approver == "":
	case r.Approver != approverSelf && r.Approver != approverAdmin:
		return fmt.Errorf(`"approver" is %q; use "self" or "admin"`, r.Approver)
	case Action(r.Action) != Ask:
		return errors.New(`"approver" goes only with "action": "ask"`)
	}
	return nil
}

// IsSelfApproved reports whether the rule at a position, from 1, lets people
// confirm the calls that are made for them.
func (rules Rules) IsSelfApproved(position int) bool {
	return rules[position-1].Approver == approverSelf
}

// HasSelfApproved reports whether any rule does.
func (rules Rules) HasSelfApproved() bool {
	return slices.ContainsFunc(rules, func(r rule) bool { return r.Approver == approverSelf })
}

// Warnings names the conditions that read a field which "user" does not have.
// Such a rule compiles, and then denies every call that reaches it.
func (rules Rules) Warnings() (warnings []string) {
	known := User{}.fields()
	names := slices.Sorted(maps.Keys(known))
	for i, r := range rules {
		for _, field := range r.userFields {
			if _, isKnown := known[field]; !isKnown {
				hint := cmp.Or(spell.Hint(field, slices.Values(names)), "; the fields are "+strings.Join(names, ", "))
				warnings = append(warnings, fmt.Sprintf(`rule %d: "when" names user.%s, which does not exist%s`, i+1, field, hint))
			}
		}
	}
	return warnings
}

// userFieldsIn returns the fields of "user" that a condition names, as in
// user.name, user.?name or user['name'].
func userFieldsIn(condition *cel.Ast) (fields []string) {
	isUser := func(e ast.Expr) bool { return e.Kind() == ast.IdentKind && e.AsIdent() == "user" }
	lookups := []string{operators.Index, operators.OptIndex, operators.OptSelect}
	ast.PreOrderVisit(condition.NativeRep().Expr(), ast.NewExprVisitor(func(e ast.Expr) {
		switch {
		case e.Kind() == ast.SelectKind && isUser(e.AsSelect().Operand()):
			fields = append(fields, e.AsSelect().FieldName())
		case e.Kind() == ast.CallKind && slices.Contains(lookups, e.AsCall().FunctionName()):
			if operands := e.AsCall().Args(); isUser(operands[0]) && operands[1].Kind() == ast.LiteralKind {
				fields = append(fields, fmt.Sprint(operands[1].AsLiteral().Value()))
			}
		}
	}))
	slices.Sort(fields)
	return slices.Compact(fields)
}

// DecideWithoutArguments is Decide for a call whose arguments are not known. It
// passes over the rules whose conditions need them, and returns their positions.
func (rules Rules) DecideWithoutArguments(server, tool string, user User) (decision Decision, passedOver []int) {
	in := newInput(nil, user)
	delete(in.variables, "args")
	for i, r := range rules {
		if !matchTool(r.Tool, server, tool) {
			continue
		}
		holds, err := true, error(nil)
		if r.condition != nil {
			holds, err = in.satisfies(r.condition)
		}
		switch {
		case err != nil && r.readsArguments:
			passedOver = append(passedOver, i+1)
		case err != nil:
			return Decision{Action: Deny, Rule: i + 1, Err: err}, passedOver
		case holds:
			return Decision{Action: Action(r.Action), Rule: i + 1}, passedOver
		}
	}
	return Decision{Action: Allow}, passedOver
}

// readsArguments reports whether a condition names "args".
func readsArguments(condition *cel.Ast) bool {
	for _, reference := range condition.NativeRep().ReferenceMap() {
		if reference.Name == "args" {
			return true
		}
	}
	return false
}
