package ledger

import (
	"slices"
	"time"

	"github.com/tidegate/tidegate/internal/api/pool"
	"github.com/tidegate/tidegate/internal/api/text"
)

// maxBadImages is how many the ledger remembers. The oldest are forgotten first.
const maxBadImages = 50

// BadImage records the source of the new nodes whose failures stopped a rollout.
type BadImage struct {
	pool.Source
	// NewTemplate and NewImage are set if no old node had that template, or that image. It is then enough for a match.
	NewTemplate bool `json:"newTemplate,omitempty"`
	NewImage    bool `json:"newImage,omitempty"`

	Rollout  string    `json:"rollout"`
	Opened   time.Time `json:"opened"`
	Evidence string    `json:"evidence"`
}

// Matches reports whether a machine from this source would be like the bad ones. An image that is not known may be any.
func (b BadImage) Matches(s pool.Source) bool {
	sameTemplate, sameImage := s.Template == b.Template, s.Image == b.Image
	imageMayBeSame := sameImage || s.Image == "" || b.Image == ""
	sameSource := sameTemplate && imageMayBeSame
	sharesNewPart := sameTemplate && b.NewTemplate || sameImage && b.NewImage
	return sameSource || sharesNewPart
}

// BlamesNewNodes reports whether something fails on the rollout's new nodes, or did when it was aborted.
func (r *Rollout) BlamesNewNodes() bool {
	return r.Health.Alarm != nil || r.Health.Doubt != "" || r.Canary.Failure != nil
}

// StoppedByNewNodes reports whether an alarm, or a check that failed in a soak, waits for a person's answer.
func (r *Rollout) StoppedByNewNodes() bool { return r.Alarmed() || r.Canary.Failure != nil }

// badImages returns what the rollout has found to be bad, unless a person has dismissed that.
func (r *Rollout) badImages() []BadImage {
	var evidence string
	switch {
	case r.Health.Alarm != nil && len(r.Health.Alarm.Findings) > 0:
		evidence = r.Health.Alarm.Findings[0].Evidence
	case r.Canary.Failure != nil:
		evidence = r.Canary.Failure.Words
	case r.Health.Doubt != "":
		evidence = r.Health.Doubt + " had just failed on them"
	default:
		return nil
	}
	var found []BadImage
	old := r.Health.OldSources
	for _, s := range r.Health.Suspects {
		if slices.Equal(old, []pool.Source{s}) {
			continue // The old nodes ran the very same.
		}
		hadTemplate := func(o pool.Source) bool { return o.Template == s.Template }
		// An old node whose image is not known may well have this one.
		mayHaveImage := func(o pool.Source) bool { return o.Image == s.Image || o.Image == "" }
		found = append(found, BadImage{
			Source: s, Rollout: r.ID, Opened: r.Opened, Evidence: text.Clip(evidence, 300),
			NewTemplate: !slices.ContainsFunc(old, hadTemplate),
			NewImage:    s.Image != "" && !slices.ContainsFunc(old, mayHaveImage),
		})
	}
	return found
}

// KnownBad returns the bad images that a rollout must heed: those remembered, and those that other open rollouts have stopped at.
func (l *Ledger) KnownBad(self *Rollout) []BadImage {
	known := l.BadImages
	for _, r := range l.Rollouts {
		if r != self && (r.StoppedByNewNodes() || !r.Working()) {
			known = slices.Concat(known, r.badImages())
		}
	}
	return known
}

// rememberBadImages keeps what an ending rollout has found.
func (l *Ledger) rememberBadImages(r *Rollout) {
	for _, found := range r.badImages() {
		l.ForgetBadImage(found.Source)
		all := slices.Concat(l.BadImages, []BadImage{found})
		l.BadImages = all[max(0, len(all)-maxBadImages):]
	}
}

// ForgetBadImage drops the record of a source.
func (l *Ledger) ForgetBadImage(s pool.Source) {
	l.BadImages = slices.DeleteFunc(slices.Clone(l.BadImages), func(b BadImage) bool { return b.Source == s })
}
