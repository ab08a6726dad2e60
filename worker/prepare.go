package worker

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.temporal.io/api/enums/v1"
	"go.temporal.io/api/operatorservice/v1"
	"go.temporal.io/api/serviceerror"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/tidegate/tidegate/internal/api/ledger"
	"github.com/tidegate/tidegate/internal/operate/roster"
)

// checkLedger refuses a ledger that a later release wrote. Any other trouble with it is shown as a pause.
func (p *process) checkLedger(ctx context.Context) error {
	if _, err := p.loop.LedgerStore.Read(ctx); errors.Is(err, ledger.ErrNewer) {
		return err
	}
	return nil
}

func (p *process) claimQueue(ctx context.Context) error { return p.queue.Claim(ctx, p.loop.ID) }

// registerAttributes adds the search attributes that are missing, and waits until they can be used.
func (p *process) registerAttributes(ctx context.Context) error {
	for _, name := range roster.Attributes {
		usable := func(ctx context.Context) (bool, error) { return p.queue.TryAttribute(ctx, name) == nil, nil }
		if ok, _ := usable(ctx); ok {
			continue
		}
		_, err := p.queue.OperatorService().AddSearchAttributes(ctx, &operatorservice.AddSearchAttributesRequest{
			Namespace: p.queue.Namespace, SearchAttributes: map[string]enums.IndexedValueType{name: enums.INDEXED_VALUE_TYPE_KEYWORD},
		})
		patience := 30 * time.Second
		if _, denied := errors.AsType[*serviceerror.PermissionDenied](err); denied {
			patience = time.Second
		}
		// An error may only mean that another worker was adding it at the same moment.
		if waitErr := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, patience, true, usable); waitErr != nil {
			return fmt.Errorf("register the Keyword search attribute %s in the Temporal namespace %s, which an administrator may have to do: %s",
				name, p.queue.Namespace, strings.ReplaceAll(errors.Join(err, waitErr).Error(), "\n", "; "))
		}
	}
	return nil
}
