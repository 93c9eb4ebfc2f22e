//go:build linux && (amd64 || arm64)

package caller

import (
	"slices"

	"golang.org/x/sys/unix"
)

// Transcript is what a call has read from its caller and has given it, or failed
// to. With it, a call that a signal has cancelled can be recognized when it
// restarts, and completed without being done twice.
type Transcript struct {
	// Strings are those that were read, by address.
	Strings map[uint64]string
	// Unwritten is what the caller's memory is still to get, by address.
	Unwritten map[uint64][]byte
	// Added are the numbers of the descriptors that the caller has got.
	Added []int32
	// FD, unless negative, is a descriptor that it is still to get.
	FD          int
	CloseOnExec bool
}

// NewTranscript returns an empty Transcript.
func NewTranscript() *Transcript {
	return &Transcript{Strings: map[uint64]string{}, Unwritten: map[uint64][]byte{}, FD: -1}
}

// CloseFD closes the descriptor that was not handed over, if there is one.
func (tr *Transcript) CloseFD() {
	if tr.FD >= 0 {
		_ = unix.Close(tr.FD)
	}
	tr.FD = -1
}

func (tr *Transcript) noteString(addr uint64, text string) {
	if tr != nil {
		tr.Strings[addr] = text
	}
}

func (tr *Transcript) noteAdded(number int, err error) {
	if tr != nil && err == nil {
		tr.Added = append(tr.Added, int32(number))
	}
}

// postponeWrite saves a write for the restart, so that the call can end with its
// result. It returns ErrGone where there will be no restart.
func (tr *Transcript) postponeWrite(addr uint64, data []byte) error {
	if tr == nil {
		return ErrGone
	}
	tr.Unwritten[addr] = slices.Clone(data)
	return nil
}

// postponeFD leaves out sockets: making one anew has no effect, and handing it over
// has further steps. The second of a pair is saved, since the caller has the first.
func (tr *Transcript) postponeFD(fd int, closeOnExec bool) {
	var st unix.Stat_t
	if tr == nil || unix.Fstat(fd, &st) != nil {
		return
	}
	if st.Mode&unix.S_IFMT != unix.S_IFSOCK || len(tr.Added) > 0 {
		tr.FD, _ = unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0) // -1 has the call done anew
		tr.CloseOnExec = closeOnExec
	}
}
