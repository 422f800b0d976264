//go:build unix && !linux

package guard

func identify(path string) (identity, error) { return identifyByStat(path) }
