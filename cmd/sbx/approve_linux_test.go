package main

import (
	"fmt"
	"net"
	"regexp"
	"strings"

	"github.com/rogpeppe/go-internal/testscript"
)

// For the scripts:
//
//	question REGEXP    wait for the one open question, which must match; its id is $Q
//	code JOB           wait for the terminal's prompt; its code is $CODE
//	greeter            serve "hello" over HTTP on loopback, at $PORT
//	datagram SOCKET    a program that connects to a unix datagram socket
func init() {
	commands["question"] = command(1, func(ts *testscript.TestScript, args []string) {
		eventually(func() bool { return ts.Exec("sbx", "pending") != nil || ts.ReadFile("stdout") != "" })
		id, text, _ := strings.Cut(ts.ReadFile("stdout"), " ")
		if strings.Count(text, "\n") != 1 || !regexp.MustCompile(args[0]).MatchString(text) {
			ts.Fatalf("want one question that matches %#q", args[0])
		}
		ts.Setenv("Q", id)
	})
	commands["code"] = command(1, func(ts *testscript.TestScript, args []string) {
		cmdExpect(ts, []string{args[0], "anything else denies: "})
		codes := regexp.MustCompile(`type (\w+) to allow`).FindAllStringSubmatch(findJob(ts, args[0]).text(), -1)
		ts.Setenv("CODE", codes[len(codes)-1][1])
	})
	commands["greeter"] = command(0, func(ts *testscript.TestScript, _ []string) {
		listener, err := net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
		ts.Check(err)
		ts.Defer(func() { _ = listener.Close() })
		ts.Setenv("PORT", fmt.Sprint(listener.Addr().(*net.TCPAddr).Port))
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				_, _ = conn.Read(make([]byte, 4096))
				_, _ = conn.Write([]byte("HTTP/1.0 200 OK\r\n\r\nhello\n"))
				_ = conn.Close()
			}
		}()
	})
	programs["datagram"] = func(args []string) error {
		_, err := net.Dial("unixgram", args[0])
		return err
	}
}
