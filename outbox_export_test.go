package mcptasks

// ParkedFrames tells tests how many frames wait in the outbox.
func (m *Manager) ParkedFrames() int {
	m.outbox.mu.Lock()
	defer m.outbox.mu.Unlock()
	return len(m.outbox.parked)
}
