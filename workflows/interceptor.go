package workflows

import (
	"fmt"

	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/call"
)

// maxUnread is how many signals a channel holds, as in the SDK's own.
const maxUnread = 100_000

// Interceptor puts people's signals into one queue. With a channel for each name, a pause and a resume that arrive
// together could swap places, and a misspelt name would never be read. It keeps the channels itself, since the UI would
// offer any of the SDK's to people.
func Interceptor() interceptor.WorkerInterceptor { return &signalInterceptor{} }

type signalInterceptor struct {
	interceptor.WorkerInterceptorBase
}

func (*signalInterceptor) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &signalInbound{interceptor.WorkflowInboundInterceptorBase{Next: next}, channels{}}
}

// channels are one workflow's, by name.
type channels map[string]workflow.Channel

func (c channels) named(ctx workflow.Context, name string) workflow.Channel {
	if c[name] == nil {
		c[name] = workflow.NewNamedBufferedChannel(ctx, name, maxUnread)
	}
	return c[name]
}

type signalInbound struct {
	interceptor.WorkflowInboundInterceptorBase
	channels channels
}

func (i *signalInbound) Init(next interceptor.WorkflowOutboundInterceptor) error {
	return i.Next.Init(&signalOutbound{interceptor.WorkflowOutboundInterceptorBase{Next: next}, i.channels})
}

func (i *signalInbound) HandleSignal(ctx workflow.Context, in *interceptor.HandleSignalInput) error {
	channel, payloads := in.SignalName, in.Arg
	if channel != call.ReportSignal && channel != verdictSignal {
		channel, payloads = inboxChannel, &commonpb.Payloads{Payloads: []*commonpb.Payload{asOnePayload(in)}}
	}
	if !i.channels.named(ctx, channel).SendAsync(payloads) {
		return fmt.Errorf("more than %d signals are unread", maxUnread)
	}
	return nil
}

// asOnePayload joins a signal's name and payloads.
func asOnePayload(in *interceptor.HandleSignalInput) *commonpb.Payload {
	joined := &commonpb.Payload{Metadata: map[string][]byte{nameKey: []byte(in.SignalName)}}
	for n, payload := range in.Arg.GetPayloads() {
		if n > 0 {
			joined.Data = append(joined.Data, "\n---\n"...) // The decoder refuses a second document by name.
		}
		joined.Data = append(joined.Data, payload.GetData()...)
		joined.Metadata[viaKey] = payload.GetMetadata()[viaKey]
	}
	return joined
}

type signalOutbound struct {
	interceptor.WorkflowOutboundInterceptorBase
	channels channels
}

func (o *signalOutbound) GetSignalChannel(ctx workflow.Context, name string) workflow.ReceiveChannel {
	return o.channels.named(ctx, name)
}
