//go:build unix

package guard

import "syscall"

func countLinks(path string) (int, error) {
	var stat syscall.Stat_t
	err := syscall.Stat(path, &stat)
	return int(stat.Nlink), err
}
