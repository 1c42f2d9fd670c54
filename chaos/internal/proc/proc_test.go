package proc_test

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/resicache/resicache-go/chaos/internal/proc"
)

func TestMain(m *testing.M) {
	if os.Getenv("PROC_TEST_PARENT") != "" {
		parent()
	}
	goleak.VerifyTestMain(m)
}

// parent starts a child that shares its output, stops it, and waits to be killed.
func parent() {
	group, err := proc.NewGroup()
	if err != nil {
		panic(err)
	}
	cmd := exec.Command("sleep", "600")
	cmd.Stdout = os.Stdout
	child, err := group.Start(cmd)
	if err != nil || child.Signal(syscall.SIGSTOP) != nil {
		panic(err)
	}
	fmt.Println(group.Dir)
	<-child.Exited()
	_ = group.Close()
}

func TestChildrenDieWithTheParent(t *testing.T) {
	for _, sig := range []syscall.Signal{syscall.SIGTERM, syscall.SIGKILL} {
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), "PROC_TEST_PARENT=1", "TMPDIR="+t.TempDir())
		pipe, err := cmd.StdoutPipe()
		if err != nil || cmd.Start() != nil {
			t.Fatal("cannot start the parent", err)
		}
		output := bufio.NewReader(pipe)
		dir, err := output.ReadString('\n')
		if err != nil || cmd.Process.Signal(sig) != nil {
			t.Fatal("cannot signal the parent", err)
		}
		_, _ = io.Copy(io.Discard, output) // ends only when the child is gone too
		_ = cmd.Wait()
		for start := time.Now(); ; time.Sleep(time.Millisecond) { // the stopped child may be hung up on before the directory goes
			if _, err := os.Stat(strings.TrimSpace(dir)); os.IsNotExist(err) {
				break
			}
			if time.Since(start) > time.Minute {
				t.Fatalf("after %v the directory is still there", sig)
			}
		}
	}
}
