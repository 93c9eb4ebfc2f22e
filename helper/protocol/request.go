package protocol

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"io"

	"github.com/sbx/sbx/policy/wire"
)

// Request is the one command of a helper that has been waiting. It comes on a
// socket, and so is in no process listing.
type Request struct {
	// Args and Env are those with which a helper would have been started.
	Args, Env []string
	Dir       string
	Shared
	// Prepare has the helper check the policy and fill the scratch directory, and run nothing.
	Prepare bool
}

// Shared is what a command has in common with others of its session.
type Shared struct {
	// Scratch outlives the command.
	Scratch string
	// Services are the identities of the helpers that run them.
	Services []string
	// Set are variables for the command alone. They have no say in the sandbox.
	Set []string
}

// Send writes the request, and nothing after it.
func (r Request) Send(w io.Writer) error { return json.MarshalWrite(w, r, wire.Raw()) }

// Receive reads a request, and does not wait for more.
func Receive(from io.Reader) (r Request, err error) {
	err = json.UnmarshalDecode(jsontext.NewDecoder(from), &r, wire.Raw())
	return r, err
}
