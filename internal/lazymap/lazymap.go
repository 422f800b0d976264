// Package lazymap lets a struct have a map that is made only when something is put into it.
package lazymap

// Put sets a key of a map that may be nil.
func Put[M ~map[string]V, V any](m *M, key string, value V) {
	if *m == nil {
		*m = M{}
	}
	(*m)[key] = value
}
