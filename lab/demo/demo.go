// Package demo shows tidegate at work in the lab. A scenario types the commands that an operator
// would, and checks each thing that it tells the reader.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/lab"
	"github.com/tidegate/tidegate/lab/cloud"
)

// Scenario is one story.
type Scenario struct {
	Name, Summary string

	nodes int
	// webhook has the worker serve the pod webhook.
	webhook bool
	play    func(*session)
}

// Scenarios has the default first.
var Scenarios = []Scenario{
	{Name: "replace", Summary: "replace drifted nodes with no downtime for a lone replica, past a surge limit and a stuck PDB", nodes: 6, play: replace},
	{Name: "evacuate", Summary: "evacuate a zone, and restore it", nodes: 6, webhook: true, play: evacuate},
	{Name: "skew", Summary: "catch a scale-down that would strand pods, and mend it", nodes: 3, webhook: true, play: skew},
	{Name: "rename", Summary: "rename a search cluster's node set under a surge limit", nodes: 3, play: rename},
	{Name: "bad-image", Summary: "stop an image on which pods crash, and go back", nodes: 6, play: badImage},
}

// Find returns the scenario of this name, in any letter case.
func Find(name string) (Scenario, error) {
	var names []string
	for _, scenario := range Scenarios {
		if strings.EqualFold(scenario.Name, name) {
			return scenario, nil
		}
		names = append(names, scenario.Name)
	}
	return Scenario{}, fmt.Errorf("there is no scenario %q; there are %s", name, text.List(names, len(names)))
}

// Lab describes the lab that the scenario needs, but for where its files and programs are.
// It has no worker, as Play starts that.
func (sc Scenario) Lab() lab.Config {
	return lab.Config{
		Groups: []cloud.Group{lab.WebGroup(sc.nodes, 0)}, TrustSignals: true,
		Boot: time.Second, PodReady: 300 * time.Millisecond, WorkerEnv: []string{"TIDEGATE_POLL_INTERVAL=1s"},
	}
}

// Stage is where a scenario plays.
type Stage struct {
	Lab *lab.Lab
	// Config is what Lab was started with.
	Config lab.Config
	Out    io.Writer
	// EnvFile is what a user sources to reach the lab.
	EnvFile string
	// Pause stops the story where there is most to see, and leaves the lab to the user until the context ends.
	Pause bool
}

// Play tells the story. It is an error if anything turns out otherwise, or the referee objects.
func (sc Scenario) Play(ctx context.Context, stage Stage) error {
	s := &session{Stage: stage, ctx: ctx, colour: wantsColour(stage.Out)}
	defer s.close()
	s.startWorker(sc.webhook)
	sc.play(s)
	if errors.Is(s.err, errHandedOver) {
		return nil
	}
	return s.err
}
