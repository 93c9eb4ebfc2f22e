package helper

import "github.com/sbx/sbx/helper/protocol"

// withEffects has nothing to add: with no broker, sbx sees no change.
func (*sandbox) withEffects(_ Job, o protocol.Outcome) protocol.Outcome { return o }
