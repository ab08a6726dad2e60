package cloud

import (
	"fmt"
	"net/http"
	"slices"
	"time"
)

// ShiftKind says who started a zonal shift.
type ShiftKind string

// The kinds of Shift. The zero value is a person's shift.
const (
	Manual      ShiftKind = ""
	Autoshift   ShiftKind = "ZONAL_AUTOSHIFT"
	PracticeRun ShiftKind = "PRACTICE_RUN"
	Experiment  ShiftKind = "FIS_EXPERIMENT"
)

// Shift moves the cluster's traffic away from a zone.
type Shift struct {
	// Zone is a name. The API shows only its ID.
	Zone string
	Kind ShiftKind
	// Expires defaults to an hour from now; an Autoshift has none. The API goes on listing an expired shift.
	Expires    time.Time
	NotApplied bool
	Comment    string

	started time.Time
}

// SetShifts replaces the shifts of ClusterARN. With none, it ends them all.
func (c *Cloud) SetShifts(shifts ...Shift) {
	c.change(func() {
		c.shifts, c.dirty = slices.Clone(shifts), true
		for n := range c.shifts {
			s := &c.shifts[n]
			s.started = c.now
			if s.Expires.IsZero() {
				s.Expires = c.now.Add(time.Hour)
			}
		}
	})
}

// Shifted reports whether an applied shift keeps traffic from a zone now. Expiry does not fire Changed.
func (c *Cloud) Shifted(zone string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.shifted(zone)
}

// followShifts does what EKS does to a managed group. In a shift it suspends AZRebalance and takes the
// zone out. Afterwards it puts the zone back and resumes AZRebalance, whoever else had suspended it.
func (c *Cloud) followShifts(g *group) {
	if g.Nodegroup == "" {
		return
	}
	var open, shifted []string
	for _, zone := range slices.Sorted(slices.Values(slices.Concat(g.Zones, g.shiftedFrom))) {
		if c.shifted(zone) {
			shifted = append(shifted, zone)
		} else {
			open = append(open, zone)
		}
	}
	if len(open) == 0 || slices.Equal(shifted, g.shiftedFrom) {
		return
	}
	s := g.clone()
	s.Zones = open
	s.Suspended = slices.DeleteFunc(s.Suspended, func(process string) bool { return process == "AZRebalance" })
	if len(shifted) > 0 {
		s.Suspended = append(s.Suspended, "AZRebalance")
	}
	g.shiftedFrom = shifted
	c.store(g, s)
}

func (c *Cloud) shifted(zone string) bool {
	return slices.ContainsFunc(c.shifts, func(s Shift) bool {
		return s.Zone == zone && !s.NotApplied && (s.Kind == Autoshift || time.Now().Before(s.Expires))
	})
}

type shiftJSON struct {
	AppliedStatus      string  `json:"appliedStatus"`
	AwayFrom           string  `json:"awayFrom"`
	StartTime          float64 `json:"startTime"`
	ExpiryTime         float64 `json:"expiryTime,omitempty"`
	ZonalShiftID       string  `json:"zonalShiftId,omitempty"`
	ResourceIdentifier string  `json:"resourceIdentifier,omitempty"`
	Comment            string  `json:"comment,omitempty"`
	ShiftType          string  `json:"shiftType,omitempty"`
	PracticeRunOutcome string  `json:"practiceRunOutcome,omitempty"`
}

func (c *Cloud) getManagedResource(in params) (reply, error) {
	if arn := in.Get("resourceIdentifier"); arn != ClusterARN {
		return nil, &apiError{http.StatusNotFound, "ResourceNotFoundException", "Resource not found: " + arn}
	}
	out := struct {
		ARN         string      `json:"arn"`
		ZonalShifts []shiftJSON `json:"zonalShifts"`
		Autoshifts  []shiftJSON `json:"autoshifts"`
	}{ClusterARN, []shiftJSON{}, []shiftJSON{}}
	for n, s := range c.shifts {
		j := shiftJSON{AppliedStatus: "APPLIED", AwayFrom: ZoneID(s.Zone), StartTime: epoch(s.started)}
		if s.NotApplied {
			j.AppliedStatus = "NOT_APPLIED"
		}
		if s.Kind == Autoshift {
			out.Autoshifts = append(out.Autoshifts, j)
			continue
		}
		j.ZonalShiftID, j.ResourceIdentifier = fmt.Sprintf("shift-%d", n), ClusterARN
		j.ExpiryTime, j.Comment, j.ShiftType = epoch(s.Expires), s.Comment, string(s.Kind)
		switch s.Kind {
		case Manual:
			j.ShiftType = "ZONAL_SHIFT"
		case PracticeRun:
			j.PracticeRunOutcome = "PENDING"
		}
		out.ZonalShifts = append(out.ZonalShifts, j)
	}
	return out, nil
}

func epoch(t time.Time) float64 { return float64(t.UnixMilli()) / 1000 }
