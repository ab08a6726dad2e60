package workflows

import (
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/tidegate/tidegate/internal/api/call"
	"github.com/tidegate/tidegate/internal/api/status"
	"github.com/tidegate/tidegate/internal/api/text"
)

const (
	inboxChannel = "tidegate-inbox"
	nameKey      = "signal"
	// maxSignal is past the decoder's own limit, so a payload cut to it is still refused for its size.
	maxSignal = 32 << 10
)

// Interceptor puts people's signals into one queue. With a channel for each name, a pause and a
// resume that arrive together could swap places, and a misspelt name would never be read.
func Interceptor() interceptor.WorkerInterceptor { return &inboxInterceptor{} }

type inboxInterceptor struct {
	interceptor.WorkerInterceptorBase
}

func (*inboxInterceptor) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &inboxInbound{interceptor.WorkflowInboundInterceptorBase{Next: next}}
}

type inboxInbound struct {
	interceptor.WorkflowInboundInterceptorBase
}

func (i *inboxInbound) HandleSignal(ctx workflow.Context, in *interceptor.HandleSignalInput) error {
	if in.SignalName == reportSignal {
		return i.Next.HandleSignal(ctx, in)
	}
	letter := &commonpb.Payload{Metadata: map[string][]byte{nameKey: []byte(in.SignalName)}}
	for n, payload := range in.Arg.GetPayloads() {
		if n > 0 {
			letter.Data = append(letter.Data, "\n---\n"...) // The decoder refuses a second document by name.
		}
		letter.Data = append(letter.Data, payload.GetData()...)
	}
	return i.Next.HandleSignal(ctx, &interceptor.HandleSignalInput{SignalName: inboxChannel, Arg: &commonpb.Payloads{Payloads: []*commonpb.Payload{letter}}})
}

// inbox hands people's signals to a handler, one at a time and in order.
type inbox struct {
	channel workflow.ReceiveChannel
	busy    bool
}

// serve starts to call handle for each signal, from the moment that ready reports true.
func (b *inbox) serve(ctx workflow.Context, ready func() bool, handle func(workflow.Context, call.RawSignal)) {
	b.channel = workflow.GetSignalChannel(ctx, inboxChannel)
	workflow.Go(ctx, func(ctx workflow.Context) {
		for {
			if err := workflow.Await(ctx, func() bool { return b.channel.Len() > 0 && ready() }); err != nil {
				return
			}
			var letter converter.RawValue
			b.busy = b.channel.ReceiveAsync(&letter)
			name, data := letter.Payload().GetMetadata()[nameKey], letter.Payload().GetData()
			handle(ctx, call.RawSignal{Name: status.Signal(text.Clip(string(name), 64)), Text: string(data[:min(len(data), maxSignal)])})
			b.busy = false
		}
	})
}

// idle reports whether every signal has been handled, so that the run may end without losing one.
func (b *inbox) idle() bool { return !b.busy && b.channel.Len() == 0 }
