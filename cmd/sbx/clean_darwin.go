package main

// cleanJournals has none to show here.
func (*cleanCommand) cleanJournals(string) error { return nil }
