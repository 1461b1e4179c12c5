package wire

import (
	"bytes"
	"strings"
)

// ForModern completes a result for a modern client. server is the
// Implementation that answers.
func ForModern(method string, result Object, server Raw) Object {
	result = result.WithDefault("resultType", Raw(`"`+ResultComplete+`"`))
	switch method {
	case Discover, ListTools, ListPrompts, ListResources, ListTemplates, ReadResource:
		if ResultType(result) == ResultComplete {
			// What a caller sees depends on their token, so no cache may share it.
			result = result.WithDefault("ttlMs", Raw("0")).With("cacheScope", Raw(`"private"`))
		}
	}
	return result.WithMeta(result.Meta().With(MetaServerInfo, server))
}

// ForLegacy removes from a modern server's result what only its era knows. The
// legacy era takes only an object as structured content, so any other value is
// wrapped, and so is every value if the tool's schema was.
func ForLegacy(result Object, wrapped bool) Object {
	if content := result.Get("structuredContent"); content != nil && (wrapped || Present(content) && content[0] != '{') {
		result = result.With("structuredContent", Object{Field("result", content)}.Raw())
	}
	if result.Get("resultType") == nil {
		return result
	}
	return result.Without("resultType", "ttlMs", "cacheScope").WithMeta(result.Meta().Without(MetaServerInfo))
}

// LegacyParams removes from a modern request what only its era knows.
func LegacyParams(params Object) Object {
	return params.Without("inputResponses", "requestState", "task").
		WithMeta(params.Meta().Without(MetaVersion, MetaCapabilities, MetaClientInfo, MetaLogLevel))
}

// WrapSchema returns the schema of structured content that ForLegacy wrapped.
func WrapSchema(schema Raw) Raw {
	schema = Split(schema).Without("$schema").Raw()
	for _, ref := range []string{`"$ref":"#`, `"$ref": "#`} {
		schema = bytes.ReplaceAll(schema, []byte(ref), []byte(ref+"/properties/result"))
	}
	return Raw(`{"type":"object","properties":{"result":` + string(schema) + `},"required":["result"]}`)
}

// TextResult returns a tool result with one block of text.
func TextResult(text string) Object {
	return Object{Field("content", Array(Object{Field("type", Quote("text")), Field("text", Quote(text))}.Raw()))}
}

// ErrorResult returns a tool result that reports a failure to the model.
func ErrorResult(text string) Object { return TextResult(text).With("isError", Raw("true")) }

// ResultText joins the text blocks of a tool result.
func ResultText(result Object) string {
	var texts []string
	for block := range Elements(result.Get("content")) {
		if String(Get(block, "type")) == "text" {
			texts = append(texts, String(Get(block, "text")))
		}
	}
	return strings.Join(texts, "\n")
}
