//go:build unix && !linux

package sqlite

func identify(path string) (identity, error) { return identifyByStat(path) }
