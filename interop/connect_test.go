package interop

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

type number = wrapperspb.Int64Value

const (
	listProcedure   = "/numbers.v1.Numbers/List"
	watchProcedure  = "/numbers.v1.Numbers/Watch"
	squareProcedure = "/numbers.v1.Numbers/Square"
)

// serveNumbers serves Square, and one procedure that streams. It counts inside the procedures,
// since a client can have its whole answer before the HTTP handler returns.
func serveNumbers(h *heldRun, procedure string, stream func(context.Context, *number, *connect.ServerStream[number]) error) *httptest.Server {
	mux := http.NewServeMux()
	mux.Handle(procedure, connect.NewServerStreamHandlerSimple(procedure, stream))
	mux.Handle(squareProcedure, connect.NewUnaryHandlerSimple(squareProcedure, func(_ context.Context, n *number) (*number, error) {
		defer h.peaks.Enter("numbers")()
		return wrapperspb.Int64(n.Value * n.Value), nil
	}))
	return h.protocol.Serve(h, mux.ServeHTTP)
}

// squareEach calls Square for each of the next two items, which must be first and its successor.
func squareEach(ctx context.Context, stream *connect.ServerStreamForClient[number], square *connect.Client[number, number], first int64) error {
	for n := first; n < first+2; n++ {
		if !stream.Receive() {
			return errors.Join(fmt.Errorf("the stream ended before %d", n), stream.Err())
		}
		answer, err := square.CallUnary(ctx, connect.NewRequest(stream.Msg()))
		if err != nil {
			return err
		}
		if answer.Msg.Value != n*n {
			return fmt.Errorf("the square of %d came as %d", n, answer.Msg.Value)
		}
	}
	return nil
}

func sendTwo(stream *connect.ServerStream[number], first int64) error {
	return errors.Join(stream.Send(wrapperspb.Int64(first)), stream.Send(wrapperspb.Int64(first+1)))
}

// callForEachItem has twice the cap of callers list numbers. If live is set, the server keeps
// each stream open until its caller has dealt with the items, so reading ahead cannot end it.
func callForEachItem(h *heldRun, live bool) {
	const callers = 2 * perHost
	var dealtWith [callers]testkit.Gate
	for i := range dealtWith {
		dealtWith[i] = make(testkit.Gate)
	}
	fill := quorum(perHost)
	server := serveNumbers(h, listProcedure, func(ctx context.Context, first *number, stream *connect.ServerStream[number]) error {
		defer h.peaks.Enter("numbers")()
		fill(ctx)
		err := sendTwo(stream, first.Value)
		if live {
			waitAt(ctx, dealtWith[first.Value])
		}
		return err
	})
	client := h.client(server)
	list := connect.NewClient[number, number](client, server.URL+listProcedure)
	square := connect.NewClient[number, number](client, server.URL+squareProcedure)

	h.together(callers, func(i int) error {
		stream, err := list.CallServerStream(h.ctx, connect.NewRequest(wrapperspb.Int64(int64(i))))
		if err != nil {
			return err
		}
		defer stream.Close()
		err = squareEach(h.ctx, stream, square, int64(i))
		dealtWith[i].Open()
		if err == nil && stream.Receive() {
			return fmt.Errorf("an extra item, %d", stream.Msg().Value)
		}
		return errors.Join(err, stream.Err())
	})()
	h.checkPeaks(perHost)
}

func TestConnectCallsForEachItemOfAShortStream(t *testing.T) {
	runHeld(t, func(h *heldRun) {
		callForEachItem(h, false)
		h.peaks.Want(h, perHost, perHost)
	})
}

func TestConnectCallsForEachItemOfALiveStream(t *testing.T) {
	runHeld(t, func(h *heldRun) { callForEachItem(h, true) })
}

// The watches are more than twice the cap, and lending alone could not open so many.
func TestConnectWatches(t *testing.T) {
	runHeld(t, func(h *heldRun) {
		const watches = 3 * perHost
		var open testkit.Peaks
		server := serveNumbers(h, watchProcedure, func(ctx context.Context, first *number, stream *connect.ServerStream[number]) error {
			defer open.Enter("numbers")()
			err := sendTwo(stream, first.Value)
			<-ctx.Done()
			return err
		})
		var options []connect.ClientOption
		if h.protocol == testkit.HTTP2 {
			options = append(options, connect.WithGRPC())
		}
		client, limiter := server.Client(), h.limiter

		client = transport.Wrap(client, limiter)
		client.Transport.(*transport.Transport).ReleaseAtHeaders = func(r *http.Response) bool {
			return strings.HasSuffix(r.Request.URL.Path, "/Watch")
		}

		watch := connect.NewClient[number, number](client, server.URL+watchProcedure, options...)
		square := connect.NewClient[number, number](client, server.URL+squareProcedure, options...)
		ctx, cancel := context.WithCancel(h.ctx)
		defer cancel()
		h.together(watches, func(i int) error {
			stream, err := watch.CallServerStream(ctx, connect.NewRequest(wrapperspb.Int64(int64(i))))
			if err != nil {
				return err
			}
			h.Cleanup(func() { _ = stream.Close() })
			return squareEach(ctx, stream, square, int64(i))
		})()
		testkit.Idle(h, limiter)
		open.Want(h, watches, watches)
		h.peaks.Within(h, perHost, perHost)
	})
}
