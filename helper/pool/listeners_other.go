//go:build !(linux && (amd64 || arm64))

package pool

// Here a listener's owner cannot be told, so a port has to be free beforehand.

func identity(int) string                        { return "" }
func portIsHeld(port uint16) bool                { return answers(port) }
func listens(_ string, port uint16, _ bool) bool { return answers(port) }
