package ledger

// ExpectOutgoing records that pods on a node are about to be taken out of their ReplicaSets.
func (a Attempt) ExpectOutgoing(node string) bool {
	if !a.MayAct() {
		return false
	}
	a.Hold.OutgoingOn = node
	return true
}

// ForgetOutgoing records that the outgoing pods of a revoked hold's own node have been put back.
func (h *Hold) ForgetOutgoing() {
	if h.Revoked != "" && h.OutgoingOn == h.Node {
		h.OutgoingOn = ""
	}
}

// ExpectsOutgoing reports whether some hold accounts for the outgoing pods on a node.
func (l *Ledger) ExpectsOutgoing(node string) bool {
	for _, h := range l.Holds {
		if h.OutgoingOn == node {
			return true
		}
	}
	return false
}
