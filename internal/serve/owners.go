package serve

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcptasks/mcptasks/internal/bridge"
	"github.com/mcptasks/mcptasks/internal/task"
	"github.com/mcptasks/mcptasks/internal/wire"
)

// This file is the three ways to tell who a caller is: by the user's function, by
// named headers, and by default.

// isOnePerson reports whether an owner's tasks may be listed and joined. People may share
// a credential, and we verify none, so an owner that was guessed from one is not enough.
func isOnePerson(owner string) bool { return owner != "" && !strings.HasPrefix(owner, task.OwnerToken) }

// An OwnerFunc returns the owner that a request acts as, in its stored form, or
// the error that refuses the request.
type OwnerFunc func(context.Context, *bridge.Conn) (string, error)

var errUnidentified = wire.Errorf(mcp.INVALID_REQUEST, "not authorized: the caller could not be identified")

// OwnerByName is that of mcptasks.WithOwner.
func OwnerByName(nameOf func(context.Context) (string, error)) OwnerFunc {
	return func(ctx context.Context, _ *bridge.Conn) (string, error) {
		name, err := nameOf(ctx)
		if err != nil || name == "" {
			return "", errUnidentified
		}
		if err := task.CheckName("an owner", name); err != nil {
			return "", wire.Errorf(mcp.INVALID_REQUEST, "not authorized: %v", err)
		}
		if task.OwnerNamed(name) != task.OwnerUser+name {
			return "", wire.Errorf(mcp.INVALID_REQUEST, "not authorized: that name is kept for a default owner")
		}
		return task.OwnerUser + name, nil
	}
}

// OwnerByHeaders is that of mcptasks.WithOwnerHeaders. The names are canonical and sorted.
func OwnerByHeaders(names []string) OwnerFunc {
	return func(ctx context.Context, conn *bridge.Conn) (string, error) {
		if conn.Transport != bridge.ViaHTTP {
			return defaultOwner(ctx, conn), nil
		}
		return OwnerOfHeaders(names, conn.Header)
	}
}

// OwnerOfHeaders returns the owner that [OwnerByHeaders] makes of a request with some headers.
func OwnerOfHeaders(names []string, header http.Header) (string, error) {
	// Every value counts, so that one which a client put before a gateway's own
	// makes it nobody else. No value can hold a line break.
	var lines []string
	for _, name := range names {
		values := header[name]
		if len(values) == 0 || slices.Contains(values, "") {
			return "", wire.Errorf(mcp.INVALID_REQUEST, "not authorized: the request has no %s header", name)
		}
		for _, value := range values {
			lines = append(lines, name, ":", plainValue(name, value), "\n")
		}
	}
	return hashed(task.OwnerUser+"sha256:", lines...), nil
}

// defaultOwner is empty if nothing tells a request's caller from any other.
func defaultOwner(ctx context.Context, conn *bridge.Conn) string {
	if conn.Transport == bridge.ViaStdio {
		return task.OwnerStdio
	}
	if id := bridge.SessionID(ctx); id != "" {
		return hashed(task.OwnerSession, string(conn.Transport), ":", id)
	}
	return credentialOwner(conn.Header)
}

// credentialOwner stands for all the credentials in some headers together.
func credentialOwner(header http.Header) string {
	var lines []string
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(header)), func(name string) bool { return !isCredential(name) })
	for _, name := range names {
		for _, value := range header[name] {
			if value = plainValue(name, value); value != "" {
				lines = append(lines, name+":"+cmp.Or(jwtSubject(value), value))
			}
		}
	}
	if lines == nil {
		return ""
	}
	// One opaque Authorization header is hashed alone, as it is in every stored format.
	return hashed(task.OwnerToken, strings.TrimPrefix(strings.Join(lines, "\n"), "Authorization:"))
}

// isCredential leaves out the headers that repeat a call's arguments, which later requests lack.
func isCredential(name string) bool {
	endsIn := func(suffix string) bool { return strings.EqualFold(name[max(len(name)-len(suffix), 0):], suffix) }
	return name == "Authorization" || (endsIn("api-key") || endsIn("apikey")) && !strings.HasPrefix(name, mcp.HeaderParamPrefix)
}

// jwtSubject returns what stays the same when a JWT is refreshed, or "" for any other
// credential. It begins with a byte that no header can hold.
func jwtSubject(credential string) string {
	parts := strings.Split(credential[strings.LastIndexByte(credential, ' ')+1:], ".")
	if len(parts) != 3 {
		return ""
	}
	var claims map[string]json.RawMessage // a struct would also take "SUB"
	payload, err := base64.RawURLEncoding.DecodeString(strings.TrimRight(parts[1], "="))
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return ""
	}
	var subject json.Number
	if json.Unmarshal(claims["sub"], &subject) != nil {
		subject = json.Number(wire.Text(claims["sub"]))
	}
	if subject == "" {
		return ""
	}
	return fmt.Sprintf("\x00%q%q", wire.Text(claims["iss"]), subject)
}

// plainValue removes what is not significant from the value of a header: in Authorization, the case of the
// scheme and the space after it.
func plainValue(name, value string) string {
	if scheme, token, ok := strings.Cut(value, " "); ok && name == "Authorization" {
		return strings.ToLower(scheme) + " " + strings.TrimSpace(token)
	}
	return value
}

// hashed returns an owner of some kind that stands for a secret, given in parts.
func hashed(kind string, secret ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(secret, "")))
	return kind + hex.EncodeToString(sum[:])
}
