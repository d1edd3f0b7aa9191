package pack

const pieceBytes = 64 << 10

// Pieces cuts a long run of elements into Seqs of bounded size, for encoding a
// large collection without holding all of it.
type Pieces struct {
	// Emit takes each piece, and must not keep it.
	Emit  func(piece []byte) error
	piece Seq
}

// Add appends elements, which all go into the same piece.
func (p *Pieces) Add(elements ...[]byte) error {
	if p.piece = p.piece.Append(elements...); len(p.piece) < pieceBytes {
		return nil
	}
	return p.Flush()
}

// Flush emits what is left, if anything.
func (p *Pieces) Flush() error {
	piece := p.piece
	if p.piece = piece[:0]; len(piece) == 0 {
		return nil
	}
	return p.Emit(piece)
}
