package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sbx/sbx/cmd/internal/handover"
	"github.com/sbx/sbx/helper/explain"
	"github.com/sbx/sbx/policy"
	"github.com/sbx/sbx/transform"
	"github.com/sbx/sbx/transform/session"
)

// maxTimeout is the most that a model can ask for. The policy's timeout can be less.
const maxTimeout = time.Hour

// No argument has a say in the policy, and the SDK refuses any that is not here.
type (
	execArguments struct {
		Command string  `json:"command" jsonschema:"text for /bin/sh"`
		Dir     string  `json:"dir,omitempty" jsonschema:"the folder to start in; the workspace by default"`
		Timeout float64 `json:"timeout_seconds,omitempty" jsonschema:"when to end the command"`
	}
	readArguments struct {
		Path string `json:"path" jsonschema:"absolute, from ~, or relative to the workspace"`
	}
	writeArguments struct {
		Path    string `json:"path" jsonschema:"absolute, from ~, or relative to the workspace"`
		Content string `json:"content" jsonschema:"all of the file's text"`
	}
)

type tools struct {
	settings handover.Settings
	session  *session.Session
	calls    calls
}

func (t *tools) server() *mcp.Server {
	about := &mcp.Implementation{Name: "sbx", Version: "(devel)"}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		about.Version = build.Main.Version
	}
	server := mcp.NewServer(about, &mcp.ServerOptions{Instructions: fmt.Sprintf(
		"These tools work in %s under the sandbox policy %s. What it denies is listed in a result's denials. Only the user can change the policy.",
		t.session.WorkingDirectory(), t.settings.Policy.Name())})
	add(server, &t.calls, t.exec, &mcp.Tool{Name: "exec", Description: "Run a shell command. Each call has a new shell, and nothing that it starts outlives it."})
	add(server, &t.calls, t.readFile, &mcp.Tool{Name: "read_file", Description: "Read a text file.", Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true}})
	add(server, &t.calls, t.writeFile, &mcp.Tool{Name: "write_file", Description: "Write a text file, and make its missing folders."})
	t.addUndo(server)
	return server
}

func add[In any](server *mcp.Server, c *calls, do func(context.Context, In) *mcp.CallToolResult, tool *mcp.Tool) {
	mcp.AddTool(server, tool, func(ctx context.Context, request *mcp.CallToolRequest, in In) (*mcp.CallToolResult, any, error) {
		return c.serve(ctx, request, func(ctx context.Context) *mcp.CallToolResult { return do(ctx, in) }), nil, nil
	})
}

func (t *tools) exec(ctx context.Context, in execArguments) *mcp.CallToolResult {
	if in.Timeout < 0 || in.Timeout > maxTimeout.Seconds() {
		return failure(fmt.Errorf("timeout_seconds is out of range: give at most %v", maxTimeout.Seconds()))
	}
	result, err := t.session.Exec(ctx, session.Command{
		Text: in.Command, Dir: in.Dir, Timeout: time.Duration(in.Timeout * float64(time.Second)), Compact: t.settings.Compact,
	})
	if err != nil {
		return failure(err)
	}
	result.Denials = t.withRemedies(result.Denials)
	if len(result.Withheld) > 0 {
		var flags []string
		for _, name := range result.Withheld {
			flags = append(flags, string(policy.FlagEnv), name)
		}
		result.Note("to pass what was withheld, " + explain.AskUser(flags, t.session.WorkingDirectory()))
	}
	return object(result)
}

// withRemedies words each hint as a setting, since no tool takes a flag.
func (t *tools) withRemedies(denials []transform.Denial) []transform.Denial {
	for i, d := range denials {
		if len(d.Allow) > 0 {
			denials[i].Remedy = explain.Style{ForAgent: true}.Remedy(d.Allow, t.session.WorkingDirectory())
		}
	}
	return denials
}

func (t *tools) readFile(ctx context.Context, in readArguments) *mcp.CallToolResult {
	data, err := t.session.ReadFile(ctx, in.Path)
	if err == nil && !utf8.Valid(data) {
		err = fmt.Errorf("read %q: not UTF-8 text: look at it with a command such as base64", in.Path)
	}
	if err != nil {
		return t.fileFailure(err)
	}
	return text(string(data))
}

func (t *tools) writeFile(ctx context.Context, in writeArguments) *mcp.CallToolResult {
	if err := t.session.WriteFile(ctx, in.Path, []byte(in.Content)); err != nil {
		return t.fileFailure(err)
	}
	return text(fmt.Sprintf("wrote %d bytes", len(in.Content)))
}

func text(s string) *mcp.CallToolResult {
	return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: s}}}
}

// object gives v as text too, for clients that show a model nothing else.
func object(v any) *mcp.CallToolResult {
	encoded, _ := json.Marshal(v) // it is plain data
	result := text(string(encoded))
	result.StructuredContent = json.RawMessage(encoded)
	return result
}

func (t *tools) fileFailure(err error) *mcp.CallToolResult {
	if failed, ok := errors.AsType[*session.FileError](err); ok {
		failed.Denials = t.withRemedies(failed.Denials)
	}
	return failure(err)
}

func failure(err error) *mcp.CallToolResult {
	fields := map[string]any{"error": err.Error()}
	if failed, ok := errors.AsType[*session.FileError](err); ok && len(failed.Denials) > 0 {
		fields["denials"] = failed.Denials
	}
	result := object(fields)
	result.IsError = true
	return result
}
