package interop

import (
	"context"
	"fmt"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/hostlimit/hostlimit/internal/testkit"
	"github.com/hostlimit/hostlimit/transport"
)

const mcpSessions = 2 * perHost

type echoed struct {
	Text string `json:"text"`
}

// useMCP keeps eight sessions open, each listening for changes. Each makes a call, and must then
// hear of a new tool. The calls stream their answers to a POST, so they keep to the cap.
func useMCP(h *heldRun, stateless bool, wrap func(*http.Client) *http.Client) {
	about := &mcp.Implementation{Name: "echo", Version: "1"}
	service, fill := mcp.NewServer(about, nil), quorum(perHost)
	echo := func(ctx context.Context, _ *mcp.CallToolRequest, in echoed) (*mcp.CallToolResult, echoed, error) {
		defer h.peaks.Enter("echo")()
		fill(ctx)
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: in.Text}}}, in, nil
	}
	mcp.AddTool(service, &mcp.Tool{Name: "echo"}, echo)
	handler := mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return service },
		&mcp.StreamableHTTPOptions{Stateless: stateless})
	server := h.protocol.Serve(h, handler.ServeHTTP)
	client := wrap(server.Client())

	var heard [mcpSessions]atomic.Bool
	h.together(mcpSessions, func(i int) error {
		options := &mcp.ClientOptions{ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { heard[i].Store(true) }}
		session, err := mcp.NewClient(about, options).Connect(h.ctx, &mcp.StreamableClientTransport{Endpoint: server.URL, HTTPClient: client}, nil)
		if err != nil {
			return err
		}
		h.Cleanup(func() { _ = session.Close() })
		want := strconv.Itoa(i)
		result, err := session.CallTool(h.ctx, &mcp.CallToolParams{Name: "echo", Arguments: echoed{want}})
		if err != nil {
			return err
		}
		text := result.Content[0].(*mcp.TextContent).Text
		if text != want {
			return fmt.Errorf("the echo was %q", text)
		}
		return nil
	})()

	mcp.AddTool(service, &mcp.Tool{Name: "repeat"}, echo)
	for i := range heard {
		testkit.Await(h, "each session hears of the new tool", heard[i].Load)
	}
	h.checkPeaks(perHost)
	h.peaks.Want(h, perHost, perHost)
}

// A server that keeps sessions sends its news on a GET event stream, which needs no setting.
func TestMCPSessions(t *testing.T) {
	runHeld(t, func(h *heldRun) {
		useMCP(h, false, func(client *http.Client) *http.Client { return transport.Wrap(client, h.limiter) })
	})
}

// A stateless server sends its news in answer to a POST, which counts unless it is picked out.
func TestMCPSubscriptions(t *testing.T) {
	runHeld(t, func(h *heldRun) {
		limiter := h.limiter
		useMCP(h, true, func(client *http.Client) *http.Client {
			client = transport.Wrap(client, limiter)
			client.Transport.(*transport.Transport).ReleaseAtHeaders = func(r *http.Response) bool {
				return r.Request.Method == http.MethodGet || r.Request.Header.Get("Mcp-Method") == "subscriptions/listen"
			}
			return client
		})
	})
}
