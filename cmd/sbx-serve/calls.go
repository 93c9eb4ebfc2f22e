package main

import (
	"context"
	"crypto/rand"
	"errors"
	"sync"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sbx/sbx/helper/approval"
	"github.com/sbx/sbx/transform/session"
)

const (
	// roundTripsSince is the protocol version from which a server cannot send a
	// question. It answers the call with it, and the client calls again.
	roundTripsSince = "2026-07-28"
	// comeBackWithin is how long after a question's end its call waits for the client.
	comeBackWithin = time.Minute
)

// calls takes each question to the client whose call raised it, while the command waits.
type calls struct {
	approvals *approval.Manager
	// open holds each *call by its label, and parked those that wait for the client's return.
	open, parked sync.Map
}

type call struct {
	label  string
	client *mcp.ServerSession
	cancel func()
	result chan *mcp.CallToolResult
	// questions is nil if they can be sent at once.
	questions chan approval.Request
}

func canElicit(request *mcp.CallToolRequest) bool {
	can := request.ClientCapabilities()
	if can == nil || can.Elicitation == nil {
		return false
	}
	return can.Elicitation.Form != nil || can.Elicitation.URL == nil
}

func (c *calls) serve(ctx context.Context, request *mcp.CallToolRequest, do func(context.Context) *mcp.CallToolResult) *mcp.CallToolResult {
	if id := request.Params.RequestState; id != "" {
		parked, ok := c.parked.LoadAndDelete(id)
		if !ok {
			return failure(errors.New("the call was ended, since its question went unanswered: make it again"))
		}
		answer, _ := request.Params.InputResponses["approval"].(*mcp.ElicitResult)
		c.resolve(id, answer)
		return c.await(ctx, parked.(*call))
	}
	if !canElicit(request) {
		return do(ctx)
	}
	this := &call{label: "mcp-" + rand.Text()[:8], client: request.Session, result: make(chan *mcp.CallToolResult, 1)}
	if request.ProtocolVersion() >= roundTripsSince {
		this.questions = make(chan approval.Request)
	}
	life, cancel := context.WithCancel(session.Labelled(context.Background(), this.label))
	this.cancel = cancel
	c.open.Store(this.label, this)
	go func() {
		defer c.open.Delete(this.label)
		defer cancel()
		this.result <- do(life)
	}()
	return c.await(ctx, this)
}

func (c *calls) await(ctx context.Context, this *call) *mcp.CallToolResult {
	defer context.AfterFunc(ctx, this.cancel)()
	select {
	case result := <-this.result:
		return result
	case q := <-this.questions:
		c.parked.Store(q.ID, this)
		time.AfterFunc(time.Until(q.Expires)+comeBackWithin, func() {
			if _, left := c.parked.LoadAndDelete(q.ID); left {
				this.cancel()
			}
		})
		return &mcp.CallToolResult{RequestState: q.ID, InputRequests: mcp.InputRequestMap{"approval": elicitation(q)}}
	}
}

// notify leaves to sbx pending the questions that no client can be asked.
func (c *calls) notify(open context.Context, q approval.Request) {
	found, ok := c.open.Load(q.Session)
	if !ok {
		return
	}
	this := found.(*call)
	if this.questions != nil {
		select {
		case this.questions <- q:
		case <-open.Done():
		}
	} else if answer, err := this.client.Elicit(open, elicitation(q)); err == nil {
		c.resolve(q.ID, answer)
	}
}

// elicitation asks for nothing but the yes or no, and how far a yes reaches.
func elicitation(q approval.Request) *mcp.ElicitParams {
	properties := map[string]any{}
	if q.Scope != "" {
		properties["for_run"] = map[string]any{"type": "boolean", "title": "Also for the rest of this command", "default": false}
	}
	q.Session = ""
	return &mcp.ElicitParams{Message: "sbx asks: " + q.String(), RequestedSchema: map[string]any{"type": "object", "properties": properties}}
}

func (c *calls) resolve(id string, result *mcp.ElicitResult) {
	answer := approval.Answer{By: "the MCP client"}
	if answer.Approved = result != nil && result.Action == "accept"; answer.Approved {
		answer.ForRun = result.Content["for_run"] == true
	}
	_ = c.approvals.Resolve(id, answer) // another answer may have come first
}
