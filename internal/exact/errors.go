// Package exact takes an error through JSON and back, so that a later attempt learns the same of it.
package exact

import (
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"reflect"
	"slices"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"github.com/mcptasks/mcptasks/internal/exactjson"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// An error keeps at most maxLinks of those that it wraps, and maxBytes of the text
// and of the JSON of each.
const maxLinks, maxBytes = 32, 16 << 10

// An Error stands for an error of an earlier attempt, and answers [errors.Is] and
// [errors.As] as that did. Its JSON is a stored format.
type Error struct {
	Type  string          `json:"type"`
	Text  string          `json:"text"`
	Value json.RawMessage `json:"value,omitempty"`
	Wraps []*Error        `json:"wraps,omitempty"`

	// The rest is what the original's methods said, since they may rest on fields
	// that JSON does not see.
	Alike     []string                 `json:"alike,omitempty"`
	Timeout   *bool                    `json:"timeout,omitempty"`
	Temporary *bool                    `json:"temporary,omitempty"`
	RPC       *mcp.JSONRPCErrorDetails `json:"rpc,omitempty"`
}

// sentinels are those that errors of other types claim to be.
var sentinels = []error{
	context.Canceled, context.DeadlineExceeded, os.ErrDeadlineExceeded,
	fs.ErrNotExist, fs.ErrExist, fs.ErrPermission, errors.ErrUnsupported,
}

// Record returns the stand-in for err, which is asked about the user's sentinels too.
func Record(err error, own ...error) *Error {
	links := maxLinks
	return record(err, slices.Concat(sentinels, own), &links)
}

//nolint:errorlint // this link alone
func record(err error, asked []error, links *int) (e *Error) {
	if standIn, ok := err.(interface{ Recorded() *Error }); ok {
		err = standIn.Recorded()
	}
	*links--
	e = &Error{Type: typeName(reflect.TypeOf(err))}
	defer func() { _ = recover() }() // a method of the user's panicked; keep what there is
	if replayed, ok := err.(*Error); ok {
		*e = *replayed // it goes on standing for the original
		e.Wraps = nil
	} else {
		e.Text = wire.Clip(err.Error(), maxBytes)
		defer e.ask(err, asked)
	}

	var wrapped []error
	switch err := err.(type) {
	case interface{ Unwrap() error }:
		wrapped = []error{err.Unwrap()}
	case interface{ Unwrap() []error }:
		wrapped = err.Unwrap()
	}
	for _, inner := range wrapped {
		if inner != nil && *links > 0 {
			e.Wraps = append(e.Wraps, record(inner, asked, links))
		}
	}
	return e
}

// ask notes what the methods and fields of one link say.
//
//nolint:errorlint // this link alone
func (e *Error) ask(err error, asked []error) {
	if claims, ok := err.(interface{ Is(error) bool }); ok {
		for _, sentinel := range asked {
			if claims.Is(sentinel) {
				e.Alike = append(e.Alike, Name(sentinel))
			}
		}
	}
	if err, ok := err.(interface{ Timeout() bool }); ok {
		timeout := err.Timeout()
		e.Timeout = &timeout
	}
	if err, ok := err.(interface{ Temporary() bool }); ok {
		temporary := err.Temporary()
		e.Temporary = &temporary
	}
	if provider, ok := err.(server.JSONRPCErrorProvider); ok {
		details := provider.JSONRPCError().Error
		if data, err := json.Marshal(details); err == nil && len(data) <= maxBytes {
			e.RPC = &details
		}
	}
	if value, err := json.Marshal(err); err == nil && len(value) <= maxBytes && string(value) != "{}" {
		e.Value = value
	}
}

// Name is how an error is known in another process: by its type and its text.
func Name(err error) (name string) {
	name = typeName(reflect.TypeOf(err))
	defer func() { _ = recover() }() // one that only serves as a pattern may have no text
	return name + ": " + err.Error()
}

// Lost names a field of an error that errors.As would not give back from its record, if there is
// one, and reports whether the error has methods of its own that may rest on that.
func Lost(err reflect.Value) (field string, inMethods bool) {
	field = exactjson.UnseenInError(err)
	for i := 0; field != "" && i < err.NumMethod(); i++ {
		usual := []string{"Error", "Unwrap", "Is", "As", "Timeout", "Temporary", "Format", "String", "JSONRPCError"}
		inMethods = inMethods || !slices.Contains(usual, err.Type().Method(i).Name)
	}
	return field, inMethods
}

func typeName(t reflect.Type) string {
	if t.Kind() == reflect.Pointer {
		return "*" + typeName(t.Elem())
	}
	if t == reflect.TypeFor[Hint]() {
		return hintName
	}
	return t.PkgPath() + "." + t.Name()
}

func (e *Error) Error() string { return e.Text }

// Unwrap returns the stand-ins for what the original wrapped.
func (e *Error) Unwrap() []error {
	wrapped := make([]error, len(e.Wraps))
	for i, inner := range e.Wraps {
		wrapped[i] = inner
	}
	return wrapped
}

// Is knows a sentinel by its type and text, since an address means nothing in
// another process.
func (e *Error) Is(target error) (is bool) {
	defer func() { _ = recover() }() // a method met a field that JSON did not bring back
	if len(e.Alike) > 0 && slices.Contains(e.Alike, Name(target)) {
		return true
	}
	if typeName(reflect.TypeOf(target)) != e.Type {
		return false
	}
	if claims, ok := e.rebuild(reflect.TypeOf(target)).Interface().(interface{ Is(error) bool }); ok && claims.Is(target) {
		return true
	}
	return target.Error() == e.Text
}

// As gives a target of the original's type its exported fields. Of interfaces it
// can fill only those whose methods were asked.
func (e *Error) As(target any) bool {
	into := reflect.ValueOf(target).Elem()
	for _, candidate := range e.imitations() {
		if reflect.TypeOf(candidate).AssignableTo(into.Type()) {
			into.Set(reflect.ValueOf(candidate))
			return true
		}
	}
	if typeName(into.Type()) != e.Type {
		return false
	}
	into.Set(e.rebuild(into.Type()))
	return true
}

func (e *Error) imitations() (errs []error) {
	if e.Timeout != nil && e.Temporary != nil {
		errs = append(errs, netError{timeoutError{e}})
	} else if e.Timeout != nil {
		errs = append(errs, timeoutError{e})
	}
	if e.RPC != nil {
		errs = append(errs, &wire.Error{Details: *e.RPC, Cause: errors.Join(e.Unwrap()...)})
	}
	if len(e.Wraps) == 1 && e.Wraps[0].RPC != nil { // by which mcp-go passes a code on
		if exposed := server.NewHandlerError(&wire.Error{Details: *e.Wraps[0].RPC}); typeName(reflect.TypeOf(exposed)) == e.Type {
			errs = append(errs, exposed)
		}
	}
	return errs
}

// rebuild returns a value of the original's type, as complete as JSON can make it.
func (e *Error) rebuild(t reflect.Type) reflect.Value {
	if t.Kind() == reflect.Pointer {
		return e.rebuild(t.Elem()).Addr()
	}
	value := reflect.New(t)
	_ = exactjson.Decode(e.Value, value.Interface()) // it skips a field that is itself an error
	if t.Kind() == reflect.Struct {
		wrapped := e.Wraps
		for i := range t.NumField() {
			if field := value.Elem().Field(i); len(wrapped) > 0 && field.CanSet() && field.Type() == reflect.TypeFor[error]() {
				field.Set(reflect.ValueOf(wrapped[0]))
				wrapped = wrapped[1:]
			}
		}
	}
	return value.Elem()
}

// A timeoutError imitates an error with a Timeout method, and a netError a net.Error.
type (
	timeoutError struct{ link *Error }
	netError     struct{ timeoutError }
)

func (e timeoutError) Error() string { return e.link.Text }
func (e timeoutError) Unwrap() error { return e.link }
func (e timeoutError) Timeout() bool { return *e.link.Timeout }
func (e netError) Temporary() bool   { return *e.link.Temporary }
