package wire

import (
	"bytes"
	"iter"
	"strconv"
	"unicode/utf8"
)

// RealSize is the length of some JSON if its strings needed no escapes.
func RealSize(data []byte) int {
	size := len(data)
	for i := range escapes(data) {
		size--
		if data[i+1] == 'u' {
			r, _ := strconv.ParseUint(string(data[i+2:i+6]), 16, 16)
			size += max(utf8.RuneLen(rune(r)), 1) - len(`uXXXX`) // half of a surrogate pair has no length of its own
		}
	}
	return size
}

// withoutHTMLEscapes undoes what package json does to <, > and &, which makes each six
// times as long. mcp-go's types encode themselves, so it cannot be turned off.
func withoutHTMLEscapes(data []byte) []byte {
	var plain []byte
	copied := 0
	for i := range escapes(data) {
		if c, ok := htmlEscapes[string(data[i:min(i+6, len(data))])]; ok {
			plain, copied = append(append(plain, data[copied:i]...), c), i+6
		}
	}
	if plain == nil {
		return data
	}
	return append(plain, data[copied:]...)
}

var htmlEscapes = map[string]byte{`\u003c`: '<', `\u003e`: '>', `\u0026`: '&'}

// escapes yields where each escape in valid JSON begins.
func escapes(data []byte) iter.Seq[int] {
	return func(yield func(int) bool) {
		for at := 0; ; at += 2 {
			i := bytes.IndexByte(data[at:], '\\')
			if at += i; i < 0 || !yield(at) {
				return
			}
		}
	}
}
