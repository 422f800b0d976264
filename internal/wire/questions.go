package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcptasks/mcptasks/internal/exactjson"
)

// This file checks questions before a client sees them, and answers before a
// handler does.

// A StoredRequest is a question as it is stored and sent.
type StoredRequest struct {
	Method mcp.MCPMethod   `json:"method"`
	Params json.RawMessage `json:"params,omitempty"`
}

// EncodeQuestion returns a question as it is stored and sent, if it is well formed.
func EncodeQuestion(request mcp.InputRequest) (json.RawMessage, error) {
	data, err := json.Marshal(request)
	if err != nil || request.Elicitation == nil {
		return data, err
	}
	params := *request.Elicitation
	params.ElicitationID = "any" // mcp-go demands one of a URL, and 2026-07-28 has none
	if err := params.Validate(); err != nil {
		return nil, err
	}
	_, err = formSchema(data)
	return data, err
}

// MissingCapability names what a client lacks to answer a request, if anything.
// A client whose capabilities are unknown is asked, and may refuse.
func MissingCapability(request mcp.InputRequest, caps *mcp.ClientCapabilities) string {
	switch form := request.Elicitation; {
	case caps == nil:
	case form != nil && form.Mode == mcp.ElicitationModeURL:
		if caps.Elicitation == nil || caps.Elicitation.URL == nil {
			return "elicitation.url"
		}
	case form != nil: // an empty capability stands for forms
		if caps.Elicitation == nil || caps.Elicitation.Form == nil && caps.Elicitation.URL != nil {
			return "elicitation.form"
		}
	case request.Sampling != nil && caps.Sampling == nil:
		return "sampling"
	case request.Sampling != nil:
		if (len(request.Sampling.Tools) > 0 || request.Sampling.ToolChoice != nil) && caps.Sampling.Tools == nil {
			return "sampling.tools"
		}
	case caps.Roots == nil:
		return "roots"
	}
	return ""
}

// CapabilitiesRequired returns the error with which 2026-07-28 refuses a client that
// cannot be asked some requests, or nil if it can be, or is of an earlier era.
func CapabilitiesRequired(requests mcp.InputRequests, client Client) *Error {
	// Each capability that is missing, with the parts of it that are.
	required := map[string]map[string]struct{}{}
	for _, request := range requests {
		name, part, _ := strings.Cut(MissingCapability(request, client.Capabilities), ".")
		if name != "" && required[name] == nil {
			required[name] = map[string]struct{}{}
		}
		if part != "" {
			required[name][part] = struct{}{}
		}
	}
	if len(required) == 0 || !client.Modern() {
		return nil
	}
	refusal := Errorf(mcp.MISSING_REQUIRED_CLIENT_CAPABILITY, "missing required client capability: %s", Encode(required))
	refusal.Details.Data = requiredCapabilities{Encode(required)}
	return refusal
}

// formSchema compiles the requestedSchema of a stored question. It returns nil
// for an elicitation that is not a form.
func formSchema(request json.RawMessage) (*jsonschema.Schema, error) {
	var form struct {
		Params struct {
			Mode   string          `json:"mode"`
			Schema json.RawMessage `json:"requestedSchema"`
		} `json:"params"`
	}
	if err := json.Unmarshal(request, &form); err != nil || form.Params.Mode == mcp.ElicitationModeURL {
		return nil, err
	}
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(form.Params.Schema))
	if err != nil {
		return nil, err
	}
	const location = "mem:///requestedSchema"
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{}) // a reference reaches neither files nor the network
	compiler.AssertFormat()
	if err := compiler.AddResource(location, doc); err != nil {
		return nil, err
	}
	return compiler.Compile(location)
}

// CheckAnswer returns the answer to a stored question as a handler may have it.
func CheckAnswer(request, answer json.RawMessage) (json.RawMessage, error) {
	var asked StoredRequest
	if err := json.Unmarshal(request, &asked); err != nil {
		return nil, err
	}
	if !bytes.HasPrefix(answer, []byte("{")) {
		return nil, errors.New("it is not an object")
	}
	response, err := DecodeAnswer(asked.Method, answer)
	var mistyped *json.UnmarshalTypeError
	switch {
	case errors.As(err, &mistyped): // whose own text names Go's types
		return nil, fmt.Errorf("%s cannot take a JSON %s", mistyped.Field[strings.LastIndexByte(mistyped.Field, '.')+1:], mistyped.Value)
	case err != nil:
		return nil, err
	case response.Elicitation != nil:
		if err := checkElicitation(request, response.Elicitation); err != nil {
			return nil, err
		}
		return json.Marshal(response.Elicitation) // only what was checked
	case response.Sampling != nil:
		return answer, checkSampling(response.Sampling)
	case response.Roots.Roots == nil:
		return nil, errors.New("roots must be a list")
	case slices.ContainsFunc(response.Roots.Roots, func(root mcp.Root) bool { return root.URI == "" }):
		return nil, errors.New("a root has no uri")
	}
	return answer, nil
}

func checkSampling(result *mcp.CreateMessageResult) error {
	if result.Role != mcp.RoleUser && result.Role != mcp.RoleAssistant {
		return errors.New(`role must be "user" or "assistant"`)
	}
	switch result.Content.(type) {
	case mcp.Content, []mcp.Content:
		return nil
	}
	return errors.New("content must be a content block or a list of them")
}

func checkElicitation(request json.RawMessage, result *mcp.ElicitationResult) error {
	switch result.Action {
	case mcp.ElicitationResponseActionAccept:
	case mcp.ElicitationResponseActionDecline, mcp.ElicitationResponseActionCancel:
		result.Content = nil
		return nil
	default:
		return errors.New(`action must be "accept", "decline" or "cancel"`)
	}
	schema, err := formSchema(request)
	if schema == nil {
		result.Content = nil
		return err
	}
	if result.Content == nil {
		result.Content = map[string]any{}
	}
	if _, ok := result.Content.(map[string]any); !ok {
		return errors.New("content is not an object")
	}
	if err := schema.Validate(result.Content); err != nil {
		_, causes, _ := strings.Cut(err.Error(), "\n") // the first line names only the schema
		return fmt.Errorf("content breaks requestedSchema: %s", strings.Join(strings.Fields(causes), " "))
	}
	return nil
}

// DecodeAnswer types an answer as mcp-go's transports do.
func DecodeAnswer(method mcp.MCPMethod, answer json.RawMessage) (mcp.InputResponse, error) {
	var response mcp.InputResponse
	err := response.UnmarshalJSON(answer)
	if err == nil {
		err = response.DecodeFor(method)
	}
	var whole struct { // with no number rounded
		Content any `json:"content"`
	}
	if err == nil {
		err = exactjson.Decode(answer, &whole)
	}
	if err == nil && response.Elicitation != nil {
		response.Elicitation.Content = whole.Content
	}
	if err == nil && response.Sampling != nil {
		response.Sampling.Content, err = mcp.ParseSamplingContent(whole.Content)
	}
	return response, err
}
