package main

import (
	"context"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/sbx/sbx/transform/session"
)

// A model cannot force an undo: what has changed since may be the user's work.
type undoArguments struct {
	Run    string   `json:"run,omitempty" jsonschema:"the run of an earlier result; by default the latest that is not undone"`
	Paths  []string `json:"paths,omitempty" jsonschema:"undo only these files and directories"`
	DryRun bool     `json:"dry_run,omitempty" jsonschema:"say what would be done, and change nothing"`
}

func (t *tools) addUndo(server *mcp.Server) {
	add(server, &t.calls, t.changes, &mcp.Tool{
		Name: "changes", Description: "List the latest of these tools' calls that changed files, and what each changed.",
		Annotations: &mcp.ToolAnnotations{ReadOnlyHint: true},
	})
	add(server, &t.calls, t.undo, &mcp.Tool{
		Name: "undo", Description: "Put files back as they were before one of these tools' calls. It stops if they have changed since.",
	})
}

func (t *tools) changes(context.Context, struct{}) *mcp.CallToolResult {
	const maxRuns = 20
	runs, err := t.session.Changes()
	if err != nil {
		return failure(err)
	}
	earlier := max(len(runs)-maxRuns, 0)
	return object(map[string]any{"runs": runs[earlier:], "earlier_runs": earlier})
}

func (t *tools) undo(ctx context.Context, in undoArguments) *mcp.CallToolResult {
	done, err := t.session.Undo(ctx, session.UndoOptions{Run: in.Run, Paths: in.Paths, DryRun: in.DryRun})
	if err == nil {
		return object(done)
	} else if len(done.Conflicts) == 0 {
		return failure(err)
	}
	result := object(map[string]any{"error": err.Error(), "conflicts": done.Conflicts})
	result.IsError = true
	return result
}
