package glob

// automaton follows every way to match at once. State i means that the first i
// elements of the pattern, not counting stars, have matched; each state is a bit.
type automaton struct {
	// advance[c] holds the states that the byte c leads to from the state before.
	advance [256][]uint64
	// stay holds the states that a star follows, and that any byte keeps.
	stay  []uint64
	final int
}

func newAutomaton(pattern []byte) *automaton {
	words := len(pattern)/64 + 1
	a := &automaton{stay: make([]uint64, words)}
	for c := range a.advance {
		a.advance[c] = make([]uint64, words)
	}
	for width := 0; len(pattern) > 0; pattern = pattern[width:] {
		if width = 1; pattern[0] == '*' {
			a.stay[a.final/64] |= 1 << (a.final % 64)
			continue
		}
		a.final++
		for c := range a.advance {
			var ok bool
			if width, ok = matchByte(pattern, byte(c)); ok {
				a.advance[c][a.final/64] |= 1 << (a.final % 64)
			}
		}
	}
	return a
}

func (a *automaton) match(text []byte) bool {
	states := make([]uint64, a.final/64+1)
	states[0] = 1
	for _, c := range text {
		advance, stay, carry := a.advance[c][:len(states)], a.stay[:len(states)], uint64(0)
		for i, word := range states {
			states[i], carry = (word<<1|carry)&advance[i]|word&stay[i], word>>63
		}
	}
	return states[a.final/64]>>(a.final%64)&1 == 1
}
