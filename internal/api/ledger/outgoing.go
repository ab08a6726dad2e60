package ledger

import "slices"

// ExpectOutgoing records that pods are about to be taken out of their ReplicaSets: on the node that the hold drains, and
// on peerNodes, where broken pods hold that drain up.
func (a Attempt) ExpectOutgoing(node string, peerNodes ...string) bool {
	if !a.MayAct() {
		return false
	}
	a.Hold.OutgoingOn = node
	a.Hold.PeersOn = slices.Compact(slices.Sorted(slices.Values(slices.Concat(a.Hold.PeersOn, peerNodes))))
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
		if h.OutgoingOn == node || slices.Contains(h.PeersOn, node) {
			return true
		}
	}
	return false
}
