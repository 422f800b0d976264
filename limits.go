package mcptasks

import (
	"math"
	"time"
)

// Unlimited lifts the limit of [WithRetention], [WithMaxRunTime] or
// [WithInputTimeout]. As a task's TTL it means that the task never expires.
const Unlimited time.Duration = math.MaxInt64

const maxMessageBytes = 4 << 10
