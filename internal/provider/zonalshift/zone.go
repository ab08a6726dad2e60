// Package zonalshift reads which availability zones AWS has shifted a cluster's traffic away from.
package zonalshift

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/arczonalshift"
	"github.com/aws/aws-sdk-go-v2/service/arczonalshift/types"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/tidegate/tidegate/internal/provider/awscall"
)

// Kind says who started a shift.
type Kind string

// The kinds of shift. Traffic has left the zone under each, but the last two are drills.
const (
	Manual     Kind = "manual"
	Autoshift  Kind = "autoshift"
	Practice   Kind = "practice"
	Experiment Kind = "experiment"
)

// Shift is a zonal shift that is in force.
type Shift struct {
	// Zone is the zone's name in this account, such as us-east-1c, and ZoneID its ID, such as use1-az1.
	Zone, ZoneID string
	Kind         Kind
	// Expires is zero for an autoshift, which lasts until AWS ends it.
	Expires time.Time
}

// Reader reads the zone state of one cluster. It is safe for concurrent use.
type Reader struct {
	clusterARN string
	connect    func(context.Context) (*clients, error)
	names      atomic.Pointer[map[string]string]
}

type clients struct {
	shifts *arczonalshift.Client
	ec2    *ec2.Client
}

// NewReader returns a Reader that calls load when AWS is first needed. The region in clusterARN
// overrides the configured one. With no ARN, only Names works.
func NewReader(load func(context.Context) (aws.Config, error), clusterARN string) *Reader {
	inClusterRegion := func(ctx context.Context) (aws.Config, error) {
		config, err := load(ctx)
		cluster, _ := arn.Parse(clusterARN) // Impaired reports a bad one.
		config.Region = cmp.Or(cluster.Region, config.Region)
		return config, err
	}
	return &Reader{clusterARN: clusterARN, connect: awscall.Lazy(inClusterRegion, func(c aws.Config) *clients {
		return &clients{arczonalshift.NewFromConfig(c), ec2.NewFromConfig(c)}
	})}
}

// Impaired returns the shifts that are applied and have not expired, sorted by zone. An error means that
// the state is unknown, never that the zones are well.
func (r *Reader) Impaired(ctx context.Context) ([]Shift, error) {
	shifts, err := r.impaired(ctx)
	if err != nil {
		return nil, fmt.Errorf("read the zonal shifts of %q: %w", r.clusterARN, awscall.Plain(err))
	}
	return shifts, nil
}

func (r *Reader) impaired(ctx context.Context) ([]Shift, error) {
	if _, err := arn.Parse(r.clusterARN); err != nil {
		return nil, fmt.Errorf("expected arn:aws:eks:REGION:ACCOUNT:cluster/NAME: %w", err)
	}
	c, err := r.connect(ctx)
	if err != nil {
		return nil, err
	}
	// Names are learnt before there is a shift, since EC2 may be failing by then.
	names, err := r.Names(ctx)
	if err != nil {
		return nil, err
	}
	out, err := c.shifts.GetManagedResource(ctx, &arczonalshift.GetManagedResourceInput{ResourceIdentifier: &r.clusterARN})
	if awscall.Code(err) == "ResourceNotFoundException" {
		return nil, fmt.Errorf("%w; enable zonal shift on the cluster, or unset TIDEGATE_CLUSTER_ARN", awscall.Plain(err))
	}
	if err != nil {
		return nil, err
	}
	shifts := inForce(out, time.Now())
	for n, s := range shifts {
		shifts[n].Zone = names[s.ZoneID]
		if shifts[n].Zone == "" {
			r.names.Store(nil) // The zone may be newer than our list.
			return nil, fmt.Errorf("traffic is shifted away from %q, which EC2 does not list as a zone", s.ZoneID)
		}
	}
	slices.SortStableFunc(shifts, func(a, b Shift) int { return cmp.Compare(a.Zone, b.Zone) })
	return shifts, nil
}

// inForce drops only what is surely not applied, so that a status that AWS adds counts as a shift.
func inForce(out *arczonalshift.GetManagedResourceOutput, now time.Time) []Shift {
	var shifts []Shift
	for _, s := range out.ZonalShifts {
		if s.AppliedStatus != types.AppliedStatusNotApplied && (s.ExpiryTime == nil || now.Before(*s.ExpiryTime)) {
			shifts = append(shifts, Shift{ZoneID: aws.ToString(s.AwayFrom), Kind: kindOf(s), Expires: aws.ToTime(s.ExpiryTime)})
		}
	}
	for _, s := range out.Autoshifts {
		if s.AppliedStatus != types.AutoshiftAppliedStatusNotApplied {
			shifts = append(shifts, Shift{ZoneID: aws.ToString(s.AwayFrom), Kind: Autoshift})
		}
	}
	return shifts
}

func kindOf(s types.ZonalShiftInResource) Kind {
	switch {
	case s.ShiftType == types.ShiftTypeFisExperiment:
		return Experiment
	case s.ShiftType == types.ShiftTypePracticeRun || s.PracticeRunOutcome != "":
		return Practice
	case s.ShiftType == types.ShiftTypeZonalAutoshift:
		return Autoshift
	}
	return Manual
}

// Names maps the region's zone IDs to this account's names for them. It asks AWS once.
func (r *Reader) Names(ctx context.Context) (map[string]string, error) {
	if names := r.names.Load(); names != nil {
		return maps.Clone(*names), nil
	}
	names, err := r.readNames(ctx)
	if err != nil {
		return nil, fmt.Errorf("list the region's zones: %w", awscall.Plain(err))
	}
	r.names.Store(&names)
	return maps.Clone(names), nil
}

func (r *Reader) readNames(ctx context.Context) (map[string]string, error) {
	c, err := r.connect(ctx)
	if err != nil {
		return nil, err
	}
	out, err := c.ec2.DescribeAvailabilityZones(ctx, &ec2.DescribeAvailabilityZonesInput{})
	if err != nil {
		return nil, err
	}
	names := map[string]string{}
	for _, z := range out.AvailabilityZones {
		names[aws.ToString(z.ZoneId)] = aws.ToString(z.ZoneName)
	}
	return names, nil
}
