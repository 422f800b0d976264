// Package exactjson takes a value through JSON and back with no number rounded, and says what else would be lost.
package exactjson

import (
	"bytes"
	"encoding"
	"encoding/json"
	"errors"
	"math/big"
	"reflect"
	"strconv"
	"strings"
	"unicode/utf8"
)

// Encode returns the JSON of a value. It fails if JSON would alter some text, and
// names a field that has a value which JSON does not see, if there is one.
func Encode(value any) (data []byte, unseen string, err error) {
	if data, err = json.Marshal(value); err != nil { // which also rules out a cycle
		return nil, "", err
	}
	var found losses
	found.walk(reflect.ValueOf(value))
	if found.text {
		return nil, "", errors.New("a string in it is not valid UTF-8, and would come back altered; use []byte")
	}
	return data, found.field, nil
}

// UnseenInError names a field of an error that has a value which JSON does not see, if there is one.
// Fields that hold errors do not count.
func UnseenInError(err reflect.Value) string {
	found := losses{skipErrors: true}
	found.walk(err)
	return found.field
}

// losses are what JSON would not bring back of a value.
type losses struct {
	text       bool
	field      string
	skipErrors bool
}

func encodesItself(t reflect.Type) bool {
	t = reflect.PointerTo(t)
	return t.Implements(reflect.TypeFor[json.Marshaler]()) || t.Implements(reflect.TypeFor[encoding.TextMarshaler]())
}

func (l *losses) walk(v reflect.Value) {
	if !v.IsValid() || encodesItself(v.Type()) {
		return
	}
	switch v.Kind() {
	case reflect.String:
		l.text = l.text || !utf8.ValidString(v.String())
	case reflect.Pointer, reflect.Interface:
		l.walk(v.Elem())
	case reflect.Slice, reflect.Array:
		for i := 0; i < v.Len() && v.Type().Elem().Kind() > reflect.Complex128; i++ {
			l.walk(v.Index(i))
		}
	case reflect.Map:
		for members := v.MapRange(); members.Next(); {
			l.walk(members.Key())
			l.walk(members.Value())
		}
	case reflect.Struct:
		for i := range v.NumField() {
			switch field := v.Type().Field(i); {
			case l.skipErrors && field.Type == reflect.TypeFor[error](), field.Tag.Get("json") == "-",
				field.Anonymous && field.Type == reflect.PointerTo(v.Type()):
			case field.IsExported(), field.Anonymous && field.Type.Kind() == reflect.Struct:
				l.walk(v.Field(i))
			case !v.Field(i).IsZero():
				l.field = v.Type().String() + "." + field.Name
			}
		}
	}
}

// Decode is [json.Unmarshal], except that where the type is any, a number that a
// float64 cannot hold becomes a [json.Number].
func Decode(data []byte, into any) error {
	if !hasLongNumber(data) {
		return json.Unmarshal(data, into)
	}
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	err := decoder.Decode(into)
	narrow(reflect.ValueOf(into))
	return err
}

// hasLongNumber looks for more digits in a row than a float64 is sure to hold.
func hasLongNumber(data []byte) bool {
	digits := 0
	for _, c := range data {
		switch {
		case c >= '0' && c <= '9' && digits == 15:
			return true
		case c >= '0' && c <= '9':
			digits++
		case c != '.':
			digits = 0
		}
	}
	return false
}

// narrow turns each json.Number in an interface into a float64, where that loses nothing.
func narrow(v reflect.Value) {
	switch v.Kind() {
	case reflect.Interface:
		if number, ok := v.Interface().(json.Number); !ok {
			narrow(v.Elem())
		} else if f, fits := float(string(number)); fits && v.CanSet() {
			v.Set(reflect.ValueOf(f))
		}
	case reflect.Pointer:
		narrow(v.Elem())
	case reflect.Slice, reflect.Array:
		for i := 0; i < v.Len() && v.Type().Elem().Kind() > reflect.Complex128; i++ {
			narrow(v.Index(i))
		}
	case reflect.Map:
		for _, key := range v.MapKeys() {
			member := reflect.New(v.Type().Elem()).Elem()
			member.Set(v.MapIndex(key))
			narrow(member)
			v.SetMapIndex(key, member)
		}
	case reflect.Struct:
		for i := 0; i < v.NumField() && !encodesItself(v.Type()); i++ {
			if field := v.Type().Field(i); field.IsExported() || field.Anonymous && field.Type.Kind() == reflect.Struct {
				narrow(v.Field(i))
			}
		}
	}
}

// float reports whether a float64 holds a number: a whole one exactly, and any
// other so that it is written the same again.
func float(number string) (float64, bool) {
	f, err := strconv.ParseFloat(number, 64)
	switch {
	case err != nil || !hasLongNumber([]byte(number)):
		return f, err == nil
	case !strings.ContainsAny(number, ".eE"):
		return f, strconv.FormatFloat(f, 'f', 0, 64) == number
	}
	const bits = 256
	written, _, err := big.ParseFloat(number, 10, bits, big.ToNearestEven)
	again, _, _ := big.ParseFloat(strconv.FormatFloat(f, 'g', -1, 64), 10, bits, big.ToNearestEven)
	return f, err == nil && written.Cmp(again) == 0
}
