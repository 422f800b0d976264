package guard

// isMountPoint reports false, since Windows and its containers mount only directories.
func isMountPoint(string) (bool, error) { return false, nil }
