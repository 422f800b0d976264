package guard

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// isMountPoint cannot compare devices: a bind mount may be on that of its directory,
// and a plain file of an overlay on another.
func isMountPoint(path string) (bool, error) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, 0, 0, &stat)
	if err == nil && stat.Attributes_mask&unix.STATX_ATTR_MOUNT_ROOT != 0 {
		return stat.Attributes&unix.STATX_ATTR_MOUNT_ROOT != 0, nil
	}
	return IsInMountTable(path)
}

// IsInMountTable serves kernels before 5.8, and sandboxes whose statx says less.
func IsInMountTable(path string) (bool, error) {
	// The table has real paths, and the working directory may have been reached by a link.
	path, err := filepath.EvalSymlinks(path)
	if err != nil {
		return false, err
	}
	table, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return false, fmt.Errorf("cannot tell whether the file is mounted without its directory: %w", err)
	}
	escaped := strings.NewReplacer(" ", `\040`, "\t", `\011`, "\n", `\012`, `\`, `\134`).Replace(path)
	for line := range strings.Lines(string(table)) {
		if fields := strings.Split(line, " "); len(fields) > 4 && fields[4] == escaped {
			return true, nil
		}
	}
	return false, nil
}
