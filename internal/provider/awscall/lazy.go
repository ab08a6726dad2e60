// Package awscall is what every caller of AWS shares: clients made on first use, a bound on each
// call, and errors that an operator can read.
package awscall

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/ratelimit"
	"github.com/aws/aws-sdk-go-v2/aws/retry"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/middleware"

	"github.com/tidegate/tidegate/internal/api/text"
	"github.com/tidegate/tidegate/internal/provider/deadline"
)

// timeout bounds one call with its retries. Longer waits are the caller's to make, where they show.
const timeout = 10 * time.Second

// Lazy returns a function that builds clients on its first success and returns the same ones afterwards.
// A cluster that has no AWS pool therefore needs no AWS settings.
func Lazy[T any](load func(context.Context) (aws.Config, error), build func(aws.Config) *T) func(context.Context) (*T, error) {
	var mu sync.Mutex
	var clients *T
	return func(ctx context.Context) (*T, error) {
		mu.Lock()
		defer mu.Unlock()
		if clients != nil {
			return clients, nil
		}
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		config, err := load(ctx)
		switch {
		case err != nil:
			return nil, &callError{fmt.Sprintf("load the AWS configuration: %s", text.Terminal(err.Error())), ctx.Err() == nil, err}
		case config.Region == "":
			return nil, &callError{"no AWS region is set; set AWS_REGION", true, nil}
		case config.Credentials == nil:
			return nil, &callError{noCredentials, true, nil}
		}
		clients = build(bounded(config))
		return clients, nil
	}
}

func bounded(config aws.Config) aws.Config {
	if config.Retryer == nil {
		config.Retryer = func() aws.Retryer {
			return retry.NewStandard(func(o *retry.StandardOptions) {
				o.MaxBackoff, o.Backoff = time.Second, retry.NewExponentialJitterBackoff(time.Second)
				// An empty retry quota would replace AWS's own error with one about the quota.
				o.RateLimiter = ratelimit.None
			})
		}
	}
	bound := middleware.InitializeMiddlewareFunc("tidegate", func(ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler) (middleware.InitializeOutput, middleware.Metadata, error) {
		ctx, cancel := context.WithTimeout(ctx, timeout)
		defer cancel()
		// The SDK fetches the same cached credentials later, but gives that failure no type.
		if _, err := config.Credentials.Retrieve(ctx); err != nil {
			return middleware.InitializeOutput{}, middleware.Metadata{}, credentialsError(err)
		}
		return next.HandleInitialize(ctx, in)
	})
	config.APIOptions = append(slices.Clone(config.APIOptions), func(stack *middleware.Stack) error {
		return errors.Join(
			stack.Initialize.Add(bound, middleware.Before),
			stack.Deserialize.Add(middleware.DeserializeMiddlewareFunc("tidegate", refuseIfLate), middleware.After),
		)
	})
	return config
}

// refuseIfLate fails an attempt whose deadline has passed. It is the SDK's last step before it sends the request.
func refuseIfLate(ctx context.Context, in middleware.DeserializeInput, next middleware.DeserializeHandler) (middleware.DeserializeOutput, middleware.Metadata, error) {
	if err := deadline.Check(ctx); err != nil {
		return middleware.DeserializeOutput{}, middleware.Metadata{}, &smithy.CanceledError{Err: err} // The SDK does not retry this type.
	}
	return next.HandleDeserialize(ctx, in)
}
