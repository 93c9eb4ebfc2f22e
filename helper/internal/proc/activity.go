package proc

// Activity says whether a process is at work.
type Activity struct {
	// Busy is set if it runs, or waits for something that will soon be done.
	Busy bool
	// CPU grows as it uses the processor.
	CPU int64
}
