package failing

import "testing"

func TestSum(t *testing.T) { t.Error("2 + 2 = 5") }
