package nettest

import (
	"os"
	"strconv"
	"testing"
)

func TestOwnTCPServers(t *testing.T) {
	cases := [][]string{
		{"tcp4", "127.0.0.1:0", "127.0.0.1"}, {"tcp4", "127.0.0.1:0", "localhost"}, {"tcp4", "127.0.0.7:0", "127.0.0.7"},
		{"tcp4", "0.0.0.0:0", "127.0.0.1"}, {"tcp4", "0.0.0.0:0", "0.0.0.0"}, {"tcp", ":0", "127.0.0.1"},
	}
	if len(loopbacks()) > 1 {
		cases = append(cases, []string{"tcp6", "[::1]:0", "[::1]"}, []string{"tcp6", "[::]:0", "[::]"}, []string{"tcp", ":0", "[::1]"})
	}
	eachRig(t, func(_ *testing.T, r *rig) {
		for _, flags := range []string{"", "--policy read-only", "--allow-host a.test", "--allow-localhost", "--net"} {
			for _, c := range cases {
				r.act(flags, append([]string{"own"}, c...)...).prints(greeting).says("")
			}
		}
	})
}

func TestConnectGivesTheKernelsErrors(t *testing.T) {
	const want = "ECONNREFUSED EINPROGRESS ECONNREFUSED ok EISCONN EINPROGRESS ok EINPROGRESS EALREADY EADDRINUSE ENOTSOCK EBADF ok"
	hosts := loopbacks()
	if len(hosts) > 1 {
		hosts = append(hosts, "[::ffff:127.0.0.1]")
	}
	eachRig(t, func(_ *testing.T, r *rig) {
		for _, host := range hosts {
			r.act(bare, "errors", host).prints(want)
			r.act("", "errors", host).prints(want)
		}
	})
}

// Go's handlers restart every call, so this takes C.
const interruptedConnect = `
#include <errno.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/time.h>
#include <unistd.h>
static int server, drain;
static void ring(int sig) { if (drain) accept(server, 0, 0); drain = 0; }
int main(int argc, char **argv) {
	int family = !strcmp(argv[1], "unix") ? AF_UNIX : AF_INET;
	drain = !strcmp(argv[2], "restart");
	struct sockaddr_storage at = {family};
	socklen_t size = family == AF_UNIX ? sizeof(sa_family_t) : sizeof(struct sockaddr_in);
	struct sockaddr *to = (struct sockaddr *)&at;
	if (family == AF_INET) ((struct sockaddr_in *)to)->sin_addr.s_addr = htonl(INADDR_LOOPBACK);
	server = socket(family, SOCK_STREAM, 0);
	if (bind(server, to, size) || listen(server, 0)) return 2;
	size = sizeof at;
	if (getsockname(server, to, &size) || connect(socket(family, SOCK_STREAM, 0), to, size)) return 3;
	int client = socket(family, SOCK_STREAM, 0);
	struct sigaction action = {.sa_handler = ring, .sa_flags = drain ? SA_RESTART : 0};
	struct itimerval soon = {{0, 200000}, {0, 200000}};
	sigaction(SIGALRM, &action, 0);
	setitimer(ITIMER_REAL, &soon, 0);
	puts(!connect(client, to, size) ? "ok" : errno == EINTR ? "EINTR" : strerror(errno));
}
`

func TestSignalInterruptsABlockedConnect(t *testing.T) {
	t.Parallel()
	eachRig(t, func(t *testing.T, r *rig) {
		r.WriteFile(r.Workspace+"/c.c", interruptedConnect)
		r.run(bare, r.tool("cc", "--version"), "-o", "c", "c.c").says("")
		for _, family := range []string{"tcp", "unix"} {
			r.run("--timeout 20s", "./c", family, "fail").prints("EINTR")
			r.run("--timeout 20s", "./c", family, "restart").prints("ok")
		}
	})
}

func TestOwnUnixServersKeepTheirSpelling(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.Mkdir(r.Workspace + "/sub")
		r.Symlink("sub", r.Workspace+"/link")
		abstract := "@sbx-test-" + strconv.Itoa(os.Getpid())
		for _, network := range []string{"unix", "unixpacket"} {
			for _, addr := range []string{r.Temp + "/s", r.Workspace + "/s", "s", "./sub//s", "link/s", "../ws/sub/s", abstract} {
				r.act("", "own", network, addr).prints(addr + " " + greeting)
			}
		}
		r.act("", "autobind").prints("ok")
		r.act("", "umask", r.Temp+"/masked").prints("0 " + greeting)
		r.act("", "umask", "masked").prints("0 " + greeting)
	})
}

func TestBindIsAWrite(t *testing.T) {
	eachRig(t, func(t *testing.T, r *rig) {
		for _, path := range []string{r.Outside + "/s", r.Workspace + "/.git/s", r.Workspace + "/.claude"} {
			r.act("", "own", "unix", path).prints("EACCES")
			if _, err := os.Lstat(path); err == nil {
				t.Errorf("%s was made", path)
			}
			r.act(bare, "own", "unix", path).prints(path + " " + greeting)
		}
		r.act("", "own", "unix", r.Outside+"/f").prints("EADDRINUSE")
	})
}

func TestDisconnectingUDP(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) {
		r.act("--allow-localhost", "disconnect").prints("ENOTCONN ok")
		r.act("", "disconnect").prints("ENOTCONN ok")
	})
}

func TestBrokeredSendLeavesNoGapInAStream(t *testing.T) {
	eachRig(t, func(_ *testing.T, r *rig) { r.act("--allow-localhost", "batch").prints("ok") })
}

var languages = []struct {
	tool, probe, file, source, run, want string
}{
	{"python3", "-V", "p.py", `
import asyncio, multiprocessing as m, socket
async def main():
    server = await asyncio.start_server(lambda r, w: (w.write(b"hello"), w.close()), "127.0.0.1", 0)
    reader, _ = await asyncio.open_connection("localhost", server.sockets[0].getsockname()[1])
    print((await reader.read()).decode(), socket.if_nameindex()[0][1])
if __name__ == "__main__":
    for flags in 0, socket.AI_PASSIVE:  # glibc sorts these by connecting one socket to each
        socket.getaddrinfo(None, 0, flags=flags)
    asyncio.run(main())
    for method in "fork", "spawn", "forkserver":
        context = m.get_context(method)
        with context.Pool(2) as pool, context.Manager() as manager:
            print(manager.list(pool.map(abs, [-1]))[0], end="")
`, `"$0" p.py`, "hello lo\n111"},
	{"node", "-v", "n.js", `
const server = require("http").createServer((_, res) => res.end("hello")).listen(0, async () => {
  const res = await fetch("http://127.0.0.1:" + server.address().port)
  console.log(await res.text(), require("os").networkInterfaces().lo[0].address)
  process.exit()
})`, `"$0" n.js`, "hello 127.0.0.1"},
	{"javac", "-version", "J.java", `
import java.net.*;
public class J { public static void main(String[] a) throws Exception {
  ServerSocket server = new ServerSocket(0);
  Socket client = new Socket("localhost", server.getLocalPort());
  server.accept().getOutputStream().write(7);
  System.out.println(client.getInputStream().read() + " " + NetworkInterface.getByName("lo").isLoopback());
}}`, `"$0" J.java && "${0%c}" J`, "7 true"},
	{"rustc", "-V", "r.rs", `
use std::{io::*, net::*, time::Duration};
fn main() -> Result<()> {
    let server = TcpListener::bind("127.0.0.1:0")?;
    let client = TcpStream::connect_timeout(&server.local_addr()?, Duration::from_secs(60))?;
    server.accept()?.0.write_all(b"hello")?;
    Ok(println!("{}", read_to_string(client)?))
}`, `"$0" r.rs && ./r`, "hello"},
	{"go", "version", "h_test.go", `
package h
import ("net/http"; "net/http/httptest"; "testing")
func Test(t *testing.T) {
	for _, start := range []func(http.Handler) *httptest.Server{httptest.NewServer, httptest.NewTLSServer} {
		s := start(http.NotFoundHandler())
		if res, err := s.Client().Get(s.URL); err != nil || res.StatusCode != 404 { t.Fatal(res, err) }
	}
}`, `"$0" test -vet=off -v h_test.go | grep -x PASS`, "PASS"},
}

func TestLanguagesTalkToTheirOwnServers(t *testing.T) {
	t.Parallel()
	for _, l := range languages {
		t.Run(l.tool, func(t *testing.T) {
			eachRig(t, func(_ *testing.T, r *rig) {
				flags := r.useToolchain(l.tool)
				tool := r.tool(l.tool, l.probe)
				r.WriteFile(r.Workspace+"/"+l.file, l.source)
				r.run(flags, "sh", "-c", l.run, tool).prints(l.want)
			})
		})
	}
}
