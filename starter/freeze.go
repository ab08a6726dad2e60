package starter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/cluster/ledgerstore"
	"github.com/tidegate/tidegate/internal/operate/render"
)

const checkTheNamespace = "check that TIDEGATE_NAMESPACE is the namespace that the workers use"

func (c *cli) freezeCommand() *cobra.Command {
	var d draftSignal
	cmd := &cobra.Command{
		Use:   "freeze",
		Short: "Stop every rollout in the cluster",
		Long: `Stop every rollout in the cluster, those started later too. Until unfreeze, no launch, cordon, eviction or
termination starts.`,
		Example: `  tidegate freeze --reason "incident 4711"`,
		Args:    operands,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// A freeze is a pause of everything, and its note has the same limits.
			note, err := d.decode(status.SignalPause, nil)
			if err != nil {
				return err
			}
			return c.freeze(cmd.Context(), note.By, note.Reason)
		},
	}
	cmd.Flags().StringVar(&d.Reason, "reason", "", "say `WHY`, for each rollout's pause to show")
	return cmd
}

func (c *cli) freeze(ctx context.Context, by, reason string) error {
	k, err := c.reachLedger(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_, err = k.LedgerStore.Read(ctx)
	hadNoLedger := errors.Is(err, ledgerstore.ErrMissing)
	if hadNoLedger {
		err = k.LedgerStore.Ensure(ctx)
	}
	switch {
	case errors.Is(err, ledgerstore.ErrNoNamespace):
		return fmt.Errorf("%w; %s", err, checkTheNamespace)
	case errors.Is(err, ledgerstore.ErrMissing):
		return fmt.Errorf("%w; %s; if it is, the ledger was deleted, and tidegate doctor says how to go on", err, checkTheNamespace)
	case err != nil:
		return err
	}
	frozen, err := k.LedgerStore.Update(ctx, func(l *ledger.Ledger) error {
		if l.Freeze == nil || reason != "" {
			l.Freeze = &ledger.Note{By: by, Reason: reason, At: time.Now().UTC()}
		}
		for _, rollout := range l.Rollouts {
			rollout.StopClocks(time.Now().UTC())
		}
		return nil
	})
	if err != nil {
		return err
	}
	if hadNoLedger {
		c.warn("this namespace had no ledger yet; the freeze stops only workers whose TIDEGATE_NAMESPACE is %s", k.Namespace)
	}
	return c.say("%s. Lift it with: tidegate unfreeze", render.Frozen(frozen.Freeze))
}

func (c *cli) unfreezeCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "unfreeze",
		Short:   "Lift a freeze",
		Example: `  tidegate unfreeze`,
		Args:    operands,
		RunE:    func(cmd *cobra.Command, _ []string) error { return c.unfreeze(cmd.Context()) },
	}
}

func (c *cli) unfreeze(ctx context.Context) error {
	k, err := c.reachLedger(ctx)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	var lifted *ledger.Note
	_, err = k.LedgerStore.Update(ctx, func(l *ledger.Ledger) error {
		lifted, l.Freeze = l.Freeze, nil
		return nil
	})
	switch {
	case errors.Is(err, ledgerstore.ErrMissing):
		if _, err := k.Kube.CoreV1().Namespaces().Get(ctx, k.Namespace, metav1.GetOptions{}); apierrors.IsNotFound(err) {
			return fmt.Errorf("%w; %s", err, checkTheNamespace)
		}
		return c.say("No freeze was lifted, as the namespace %s has no ledger. If you expected one, %s.", k.Namespace, checkTheNamespace)
	case err != nil:
		return err
	case lifted == nil:
		return c.say("The cluster was not frozen.")
	}
	return c.say("The freeze is lifted.")
}
