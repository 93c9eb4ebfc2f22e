package policy

import "strings"

// callCauses has the cause for each kind of call that has one of its own.
var callCauses = []struct {
	cause Cause
	calls string
}{
	{NoNamespaces, "clone unshare setns chroot pivot_root mount umount2 open_tree open_tree_attr move_mount fsopen fsconfig fsmount fspick mount_setattr"},
	{NoMessageQueues, "mq_open mq_unlink"},
	{NoKeyrings, "keyctl add_key request_key"},
	{NoRawSockets, "socket"},
}

// decideCall words the refusal of what no flag allows.
func decideCall(q Request) Decision {
	switch {
	case q.Op == Signal, q.Process == Outside:
		return deny(ProcessOutside, "", "")
	case q.Command == ForeignCall:
		return deny(ForeignProgram, "", "")
	}
	for _, row := range callCauses {
		if strings.Contains(" "+row.calls+" ", " "+q.Command+" ") {
			return deny(row.cause, "", "")
		}
	}
	return deny(ClosedCall, "", "")
}
