package ledger

import (
	"slices"

	"github.com/tidegate/tidegate/internal/api/pool"
)

// maxRetired is how many the ledger remembers. The oldest are forgotten first.
const maxRetired = 50

// Retire records that a machine's source is being replaced. It keeps only the parts that its pool no longer launches.
func (l *Ledger) Retire(old pool.Source, current []pool.Source) {
	for _, s := range current {
		if s.Template == old.Template {
			old.Template = ""
		}
		if s.Image == old.Image {
			old.Image = ""
		}
	}
	if old == (pool.Source{}) || slices.Contains(l.Retired, old) {
		return
	}
	all := slices.Concat(l.Retired, []pool.Source{old})
	l.Retired = all[max(0, len(all)-maxRetired):]
}

// RevertedFrom reports whether a pool has gone back from a machine's source to a template or image that it had before.
func (l *Ledger) RevertedFrom(machine pool.Source, current []pool.Source) bool {
	for _, retired := range l.Retired {
		for _, s := range current {
			oldTemplate := s.Template != "" && s.Template == retired.Template && s.Template != machine.Template
			oldImage := s.Image != "" && s.Image == retired.Image && s.Image != machine.Image
			if oldTemplate || oldImage {
				return true
			}
		}
	}
	return false
}
