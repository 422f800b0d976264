package sqlite

import (
	"encoding/binary"
	"errors"
)

// Values that SQLite need not look at are packed into one column, one after another. A number
// is a varint, and a text follows its length.

func packNumbers(data []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		data = binary.AppendVarint(data, n)
	}
	return data
}

func packTexts(data []byte, texts ...string) []byte {
	for _, text := range texts {
		data = append(packNumbers(data, int64(len(text))), text...)
	}
	return data
}

// An unpacker reads values in the order in which they were packed. After an error it reads zeros.
type unpacker struct {
	rest []byte
	err  error
}

func (u *unpacker) number() int64 {
	n, length := binary.Varint(u.rest)
	u.take(int64(length))
	if length <= 0 {
		u.fail()
	}
	return n
}

func (u *unpacker) text() string { return string(u.take(u.number())) }

func (u *unpacker) take(length int64) (taken []byte) {
	if length < 0 || length > int64(len(u.rest)) {
		u.fail()
		return nil
	}
	taken, u.rest = u.rest[:length], u.rest[length:]
	return taken
}

func (u *unpacker) fail() { u.rest, u.err = nil, errors.New("a packed value is damaged") }
