package wave

// commandBytes is about the size of an fsm.Command with its place in a result.
const commandBytes = 80

// HeldBytes returns the size of the buffers that the client keeps for reuse.
func (c *Client) HeldBytes() (bytes int) {
	for _, r := range c.runs {
		bytes += r.ticket.HeldBytes() + commandBytes*cap(r.own)
	}
	return bytes
}

// Shed lets go of those buffers, between two commands.
func (c *Client) Shed() { c.runs, c.order = nil, nil }
