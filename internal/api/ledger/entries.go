package ledger

import (
	"crypto/sha256"
	"encoding/base64"
	"slices"
	"sort"
	"strings"

	"k8s.io/apimachinery/pkg/types"
)

// entryLength is the length of one entry of Entries: 48 bits of a hash, in base64.
const entryLength = 8

// Entry stands for one machine or one Node in Entries.
type Entry string

// Entry returns what stands for the machine in Entries.
func (m Machine) Entry() Entry { return entryOf(string(m.Pool) + "/" + m.ID) }

// NodeEntry returns what stands for a Node in Entries. A Node that registers again gets another.
func NodeEntry(uid types.UID) Entry { return entryOf(string(uid)) }

func entryOf(name string) Entry {
	sum := sha256.Sum256([]byte(name))
	return Entry(base64.RawURLEncoding.EncodeToString(sum[:entryLength*6/8]))
}

// Entries is a set of machines or Nodes that is small enough for the ledger: 5,000 take 40 kB. It holds
// their entries, sorted and joined, so it can tell whether it has one but cannot list them.
type Entries string

// NewEntries returns the set of these entries.
func NewEntries(entries []Entry) Entries {
	var joined strings.Builder
	for _, entry := range slices.Compact(slices.Sorted(slices.Values(entries))) {
		joined.WriteString(string(entry))
	}
	return Entries(joined.String())
}

// Has reports whether the set has an entry.
func (s Entries) Has(entry Entry) bool {
	_, found := s.search(entry)
	return found
}

// With returns the set with one more entry.
func (s Entries) With(entry Entry) Entries {
	offset, found := s.search(entry)
	if found {
		return s
	}
	return s[:offset] + Entries(entry) + s[offset:]
}

// Without returns the set less one entry.
func (s Entries) Without(entry Entry) Entries {
	offset, found := s.search(entry)
	if !found {
		return s
	}
	return s[:offset] + s[offset+entryLength:]
}

// search returns the offset at which an entry is, or belongs.
func (s Entries) search(entry Entry) (offset int, found bool) {
	index, found := sort.Find(len(s)/entryLength, func(i int) int {
		return strings.Compare(string(entry), string(s[i*entryLength:(i+1)*entryLength]))
	})
	return index * entryLength, found
}
