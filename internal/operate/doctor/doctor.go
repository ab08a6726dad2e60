// Package doctor checks an installation, and says how to mend what it finds. It changes nothing.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/cluster/observe"
	"github.com/tidegate/tidegate/internal/operate/connect"
	"github.com/tidegate/tidegate/internal/operate/render"
	"github.com/tidegate/tidegate/internal/operate/roster"
)

// patience bounds the whole examination, whose checks run side by side.
const patience = 2 * time.Minute

// Config says what to examine.
type Config struct {
	Settings connect.Settings
	// Reach returns the cluster with its ID. The world's cache need not run, so rights that it lacks hide nothing.
	Reach func(context.Context) (*observe.World, error)
	// ServiceAccount names the workers' account, or is "" for the caller. Nil means the usual one if it exists.
	ServiceAccount *string
}

// exam is one run of the checks, with the readings that they share.
type exam struct {
	Config
	cluster  func() (cluster, error)
	temporal func() (roster.Queue, error)
	survey   func() (*survey, error)
}

// cluster is one that has answered.
type cluster struct {
	*observe.World
	// ledger is the ledger before anything else was read, or nil.
	ledger *ledger.Ledger
}

// Run makes every check, and returns the findings in the order in which to mend them.
func Run(ctx context.Context, config Config) render.Diagnosis {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	e := &exam{Config: config}
	e.cluster = sync.OnceValues(func() (k cluster, err error) {
		k.World, err = e.Reach(ctx)
		if err == nil {
			k.ledger, _ = k.LedgerStore.Read(ctx) // The check of the ledger reports any trouble.
		}
		return k, err
	})
	e.temporal = sync.OnceValues(func() (roster.Queue, error) { return roster.Dial(ctx, e.Settings.TaskQueue, nil) })
	e.survey = sync.OnceValues(func() (*survey, error) { return e.readSurvey(ctx) })

	checks := []struct {
		name string
		run  func(context.Context) findings
	}{
		{"cluster", e.checkCluster},
		{"temporal", e.checkTemporal},
		{"search-attributes", needs(e.temporal, "Temporal", checkAttributes)},
		{"workers", needs(e.temporal, "Temporal", e.checkWorkers)},
		{"rbac", needs(e.cluster, "the cluster", e.checkRights)},
		{"aws", needs(e.cluster, "the cluster", e.checkAWS)},
		{"policy", needs(e.cluster, "the cluster", checkPolicy)},
		{"webhook", needs(e.cluster, "the cluster", checkWebhook)},
		{"controllers", needs(e.cluster, "the cluster", e.checkControllers)},
		{"ledger", needs(e.cluster, "the cluster", checkLedger)},
		{"leftovers", needs(e.cluster, "the cluster", e.checkLeftovers)},
	}
	found := make([][]render.Finding, len(checks))
	var running sync.WaitGroup
	for i, check := range checks {
		running.Go(func() {
			found[i] = check.run(ctx)
			for n := range found[i] {
				found[i][n].Check = check.name
			}
		})
	}
	running.Wait()
	if q, err := e.temporal(); err == nil {
		q.Close()
	}
	return render.Diagnosis{Findings: slices.Concat(found...)}
}

// needs gives a check what it examines, and skips the check if that cannot be reached.
func needs[T any](reach func() (T, error), name string, check func(context.Context, T) findings) func(context.Context) findings {
	return func(ctx context.Context) findings {
		reached, err := reach()
		if err != nil {
			return skipped("it needs " + name)
		}
		return check(ctx, reached)
	}
}

type findings []render.Finding

func ok(format string, args ...any) findings {
	return findings{{Result: render.OK, Message: fmt.Sprintf(format, args...)}}
}

func skipped(why string) findings { return findings{{Result: render.Skipped, Message: why}} }

func failed(fix, format string, args ...any) findings {
	return findings{{Result: render.Failed, Message: fmt.Sprintf(format, args...), Fix: fix}}
}

func warned(fix, format string, args ...any) findings {
	return findings{{Result: render.Warning, Message: fmt.Sprintf(format, args...), Fix: fix}}
}

// unread is the finding of a check that could not run, usually because the caller lacks access.
func unread(err error) findings {
	if errors.Is(err, context.DeadlineExceeded) {
		return warned("run doctor again", "%v", err)
	}
	return warned("run doctor again, as a user who can read that", "%v", err)
}

// or returns the findings, or else that all is well.
func (f findings) or(format string, args ...any) findings {
	if len(f) > 0 {
		return f
	}
	return ok(format, args...)
}

// kubectl returns a command on tidegate's namespace.
func (k cluster) kubectl(command string) string {
	return "kubectl -n " + text.Shell(k.Namespace) + " " + command
}
