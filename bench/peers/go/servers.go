// The servers that load.c starts. common/http.h describes the exchange.
package main

import (
	"bytes"
	"context"
	"io"
	"net"
	"os"
	"strconv"
	"sync"
	"time"
)

const timeout = 60 * time.Second

var (
	request = []byte("GET / HTTP/1.1\r\nHost: localhost\r\n\r\n")
	reply   = []byte("HTTP/1.1 200 OK\r\nContent-Length: 13\r\n\r\nHello, World!")
)

var sink uint64

// compute never yields; the runtime preempts it.
func compute() {
	for seed := uint64(1); ; {
		seed = seed*6364136223846793005 + 1442695040888963407
		if seed == 0 {
			sink++
		}
	}
}

func computeAsAsked(request []byte) {
	if path := request[len("GET /"):]; path[0] != ' ' {
		us, _ := strconv.Atoi(string(path[:bytes.IndexByte(path, ' ')]))
		for t0 := time.Now(); time.Since(t0) < time.Duration(us)*time.Microsecond; {
		}
	}
}

// answer serves one connection. With a limit, each read and write has a deadline.
func answer(c net.Conn, limit time.Duration, beforeReply func()) {
	defer c.Close()
	buf := make([]byte, 1024)
	for have := 0; have < len(buf); {
		if limit > 0 {
			c.SetReadDeadline(time.Now().Add(limit))
		}
		n, err := c.Read(buf[have:])
		if err != nil {
			return
		}
		if have += n; !bytes.HasSuffix(buf[:have], []byte("\r\n\r\n")) {
			continue
		}
		computeAsAsked(buf)
		if beforeReply != nil {
			beforeReply()
		}
		if limit > 0 {
			c.SetWriteDeadline(time.Now().Add(limit))
		}
		if _, err := c.Write(reply); err != nil {
			return
		}
		have = 0
	}
}

// serveEach accepts from the listener that load.c passes as descriptor 3.
func serveEach(handler func(net.Conn)) {
	l, err := net.FileListener(os.NewFile(3, "listener"))
	for err == nil {
		var c net.Conn
		if c, err = l.Accept(); err == nil {
			go handler(c)
		}
	}
	die(err)
}

func dialUpstream() net.Conn {
	c, err := net.Dial("tcp", "127.0.0.1:"+os.Getenv("UPSTREAM_PORT"))
	if err != nil {
		die(err)
	}
	return c
}

// forward reads and writes as the other proxies do. io.Copy would splice, and hold a pipe's two
// descriptors for each direction.
func forward(from, to net.Conn) {
	defer to.(*net.TCPConn).CloseWrite()
	for buf := make([]byte, 1024); ; {
		n, err := from.Read(buf)
		if err == nil {
			_, err = to.Write(buf[:n])
		}
		if err != nil {
			return
		}
	}
}

func relay(client net.Conn) {
	upstream, done := dialUpstream(), make(chan struct{})
	go func() { forward(upstream, client); close(done) }()
	forward(client, upstream)
	<-done
	client.Close()
	upstream.Close()
}

type pooled struct {
	net.Conn
	answer []byte
}

func askUpstream(ctx context.Context, pool chan pooled) {
	select {
	case c := <-pool:
		deadline, _ := ctx.Deadline()
		c.SetDeadline(deadline)
		_, err := c.Write(request)
		if err == nil {
			_, err = io.ReadFull(c, c.answer)
		}
		if err != nil || !bytes.Equal(c.answer, reply) {
			die("no good reply from an upstream:", err)
		}
		pool <- c
	case <-ctx.Done():
		die(ctx.Err())
	}
}

// fanout asks eight upstreams at once for each request, under one deadline.
func fanout() {
	var pools [8]chan pooled
	for i := range pools {
		pools[i] = make(chan pooled, 256)
		for range cap(pools[i]) {
			pools[i] <- pooled{dialUpstream(), make([]byte, len(reply))}
		}
	}
	gather := func() {
		ctx, cancel := context.WithTimeout(context.Background(), timeout)
		defer cancel()
		var wg sync.WaitGroup
		wg.Add(len(pools))
		for _, pool := range pools {
			go func() { askUpstream(ctx, pool); wg.Done() }()
		}
		wg.Wait()
	}
	serveEach(func(c net.Conn) { answer(c, 0, gather) })
}
