package zonalshift_test

import (
	"context"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/tidegate/tidegate/internal/provider/zonalshift"
	"github.com/tidegate/tidegate/lab/cloud"
	"github.com/tidegate/tidegate/lab/cloud/cloudtest"
)

func load(ctx context.Context) (aws.Config, error) {
	return config.LoadDefaultConfig(ctx, config.WithRetryMaxAttempts(1))
}

func TestOnlyShiftsInForceAreReported(t *testing.T) {
	const b, c = "us-east-1b", "us-east-1c"
	later := time.Now().Add(time.Hour).Truncate(time.Second).UTC()
	inC := func(kind zonalshift.Kind, expires time.Time) []zonalshift.Shift {
		return []zonalshift.Shift{{Zone: c, ZoneID: "use1-az1", Kind: kind, Expires: expires}}
	}
	aws := cloudtest.Serve(t, cloud.Config{})
	reader := zonalshift.NewReader(load, cloud.ClusterARN)
	for name, test := range map[string]struct {
		shifts []cloud.Shift
		want   []zonalshift.Shift
	}{
		"none":               {},
		"a person's":         {[]cloud.Shift{{Zone: c, Expires: later, Comment: "packet loss"}}, inC(zonalshift.Manual, later)},
		"an autoshift alone": {[]cloud.Shift{{Zone: c, Kind: cloud.Autoshift}}, inC(zonalshift.Autoshift, time.Time{})},
		"a practice run":     {[]cloud.Shift{{Zone: c, Kind: cloud.PracticeRun, Expires: later}}, inC(zonalshift.Practice, later)},
		"an experiment":      {[]cloud.Shift{{Zone: c, Kind: cloud.Experiment, Expires: later}}, inC(zonalshift.Experiment, later)},
		"an expired one":     {[]cloud.Shift{{Zone: c, Expires: time.Now().Add(-time.Second)}}, nil},
		"one applied among others": {
			[]cloud.Shift{{Zone: b, Kind: cloud.PracticeRun, NotApplied: true}, {Zone: b, Kind: cloud.Autoshift, NotApplied: true}, {Zone: c, Expires: later}},
			inC(zonalshift.Manual, later),
		},
	} {
		t.Run(name, func(t *testing.T) {
			aws.SetShifts(test.shifts...)
			shifts, err := reader.Impaired(t.Context())
			require.NoError(t, err)
			assert.Equal(t, test.want, shifts)
		})
	}
}

func TestAShiftIsNamedThoughEC2HasSinceFailed(t *testing.T) {
	aws := cloudtest.Serve(t, cloud.Config{})
	t.Setenv("AWS_REGION", "")
	t.Setenv("AWS_DEFAULT_REGION", "")
	reader := zonalshift.NewReader(load, cloud.ClusterARN)
	_, err := reader.Impaired(t.Context())
	require.NoError(t, err, "the ARN gives the region")

	require.NoError(t, aws.Inject(cloud.Failing, "DescribeAvailabilityZones", cloud.Always))
	aws.SetShifts(cloud.Shift{Zone: "us-east-1a"})
	shifts, err := reader.Impaired(t.Context())
	require.NoError(t, err)
	require.Len(t, shifts, 1)
	assert.Equal(t, "us-east-1a", shifts[0].Zone)
}

func TestUnknownZoneStateIsAnError(t *testing.T) {
	aws := cloudtest.Serve(t, cloud.Config{})
	impaired := func(arn string) error {
		_, err := zonalshift.NewReader(load, arn).Impaired(t.Context())
		return err
	}
	assert.ErrorContains(t, impaired("lab"), `"lab": expected arn:aws:eks:REGION:ACCOUNT:cluster/NAME`)
	assert.ErrorContains(t, impaired(cloud.ClusterARN+"2"), "(ResourceNotFoundException); enable zonal shift on the cluster")

	aws.SetShifts(cloud.Shift{Zone: "unlisted"})
	assert.ErrorContains(t, impaired(cloud.ClusterARN), "which EC2 does not list as a zone")

	require.NoError(t, aws.Inject(cloud.Failing, "GetManagedResource", cloud.Always))
	assert.EqualError(t, impaired(cloud.ClusterARN),
		`read the zonal shifts of "`+cloud.ClusterARN+`": GetManagedResource: An internal error has occurred. (InternalFailure)`)
}

func TestNamesNeedNoCluster(t *testing.T) {
	cloudtest.Serve(t, cloud.Config{})
	names, err := zonalshift.NewReader(load, "").Names(t.Context())
	require.NoError(t, err)
	assert.Equal(t, "us-east-1b", names["use1-az6"])
}
