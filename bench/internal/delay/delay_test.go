package delay

import (
	"io"
	"net"
	"testing"
	"time"
)

func TestRepliesAreLateButOverlap(t *testing.T) {
	const delay, pieces = 300 * time.Millisecond, 100
	server, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	go func() {
		if conn, err := server.Accept(); err == nil {
			_, _ = io.Copy(conn, conn)
			_ = conn.Close()
		}
	}()
	line, err := Listen(server.Addr().String(), delay)
	if err != nil {
		t.Fatal(err)
	}
	defer line.Close()
	conn, err := net.Dial("tcp", line.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()

	_ = conn.SetDeadline(time.Now().Add(pieces * delay / 3)) // a line that took one piece at a time would miss it
	var lastSent time.Time
	for i := range byte(pieces) {
		time.Sleep(time.Millisecond)
		lastSent = time.Now()
		if _, err := conn.Write([]byte{i}); err != nil {
			t.Fatal(err)
		}
	}
	echo := make([]byte, pieces)
	if _, err := io.ReadFull(conn, echo); err != nil {
		t.Fatal(err)
	}
	if took := time.Since(lastSent); took < delay {
		t.Errorf("the last reply took only %v", took)
	}
	for i, b := range echo {
		if int(b) != i {
			t.Fatalf("the replies are out of order: %v", echo)
		}
	}
}
