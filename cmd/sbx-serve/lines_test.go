//go:build linux || darwin

package main

import (
	"bufio"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/sbx/sbx/helper/sbxtest"
)

func TestBadMessageIsAnsweredAndTheServerGoesOn(t *testing.T) {
	sbxtest.EachUser(t, func(t *testing.T, user sbxtest.User) {
		if err := os.Symlink(sbxtest.Self(t), filepath.Dir(sbxtest.Binary(t))+"/sbx-serve"); !os.IsExist(err) {
			check(t, err)
		}
		cmd := sbxtest.New(t, user, sbxtest.Apart).Sbx("serve")
		in, err := cmd.StdinPipe()
		check(t, err)
		out, err := cmd.StdoutPipe()
		check(t, err)
		check(t, cmd.Start())
		replies := bufio.NewReader(out)
		write := func(content string) string {
			return `{"method":"tools/call","params":{"name":"write_file","arguments":{"path":"f","content":"` + content + `"}},"jsonrpc":"2.0","id":"w"}`
		}
		for _, c := range []struct{ send, part, id string }{
			{"\ufeff" + `{"jsonrpc":"2.0","id":1,"method":"initialize","params":{"protocolVersion":"2025-06-18","capabilities":{},"clientInfo":{"name":"t","version":"1"}}}`, "serverInfo", "1"},
			{"not JSON", "-32700", "null"},
			{`{"jsonrpc":"2.0","id":2,"method":"ping"`, "-32700", "null"},
			{`{"jsonrpc":"2.0","id":3,"method":"ping","params":{x}}`, "-32700", "3"},
			{`{"jsonrpc":"1.0","id":4,"method":"ping"}`, "-32600", "4"},
			{`{"jsonrpc":"2.0","id":{},"method":"ping"}`, "-32600", "null"},
			{`[{"jsonrpc":"2.0","id":5,"method":"ping"}]`, "batch", "null"},
			{"null", "-32600", "null"},
			{strings.Repeat("[", 1<<20), "-32700", "null"},
			{write(strings.Repeat(`}\"\\`, 4<<20)), "over 16 MiB", `"w"`},
			{"\r\n \n" + write("ok") + " \r", "wrote 2 bytes", `"w"`},
		} {
			_, err := io.WriteString(in, c.send+"\n")
			check(t, err)
			reply, err := replies.ReadString('\n')
			if err != nil || !strings.Contains(reply, c.part) || !strings.Contains(reply, `"id":`+c.id) {
				t.Fatalf("%.60q: got %q, %v", c.send, reply, err)
			}
		}
		check(t, in.Close())
		check(t, cmd.Wait())
	})
}
