package proc

import "golang.org/x/sys/unix"

// keptByRoot lets root work in a checkout that belongs to another user.
const keptByRoot = 1<<unix.CAP_CHOWN | 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER

// Capabilities is the argument pair of capset(2).
type Capabilities struct {
	Header unix.CapUserHeader
	Data   [2]unix.CapUserData
}

// KeptCapabilities returns what the command, and the broker that acts for it, may keep.
func KeptCapabilities() (*Capabilities, error) {
	c := &Capabilities{Header: unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}}
	err := unix.Capget(&c.Header, &c.Data[0])
	kept := c.Data[0].Effective & keptByRoot
	if unix.Geteuid() != 0 {
		kept = 0
	}
	c.Data = [2]unix.CapUserData{{Effective: kept, Permitted: kept}}
	return c, err
}

// Apply gives the calling thread these capabilities and no others, for good.
func (c Capabilities) Apply() error { return unix.Capset(&c.Header, &c.Data[0]) }
