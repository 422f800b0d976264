// Package lazymap lets a struct have a map that is made only when something is put into it.
package lazymap

import "slices"

// Put sets a key of a map that may be nil.
func Put[M ~map[string]V, V any](m *M, key string, value V) {
	if *m == nil {
		*m = M{}
	}
	(*m)[key] = value
}

// Append adds an item to the list under a key.
func Append[M ~map[string][]V, V any](m *M, key string, item V) { Put(m, key, append((*m)[key], item)) }

// Remove takes an item out of the list under a key, and the key with the last item.
func Remove[M ~map[string][]V, V comparable](m M, key string, item V) {
	if m[key] = slices.DeleteFunc(m[key], func(other V) bool { return other == item }); len(m[key]) == 0 {
		delete(m, key)
	}
}

// Add changes the count under a key by n, and keeps no key for a count of zero.
func Add(m *map[string]int, key string, n int) {
	if Put(m, key, (*m)[key]+n); (*m)[key] == 0 {
		delete(*m, key)
	}
}
