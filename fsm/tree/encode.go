package tree

// Encode passes the elements to emit as a series of pack.Seq, and stops at its
// first error. Only where the series is cut depends on the shape of the tree.
func (t *Tree) Encode(emit func(piece []byte) error) error {
	if t.Len() == 0 {
		return nil
	}
	return t.root.encode(emit)
}

func (n *node) encode(emit func(piece []byte) error) error {
	if n.isLeaf() {
		return emit(n.chunk)
	}
	for i := range n.children {
		if err := n.children[i].encode(emit); err != nil {
			return err
		}
	}
	return nil
}
