package proc

import (
	"syscall"
	"time"
	"unsafe"
)

// Occupy keeps other goroutines off one of this process's cores, as a computation would, but leaves the
// machine's CPU to other processes. Go's scheduler is not told of a raw system call, and so takes it for work.
func Occupy(d time.Duration) {
	for end := time.Now().Add(d); time.Now().Before(end); { // a signal ends the sleep early
		left := syscall.NsecToTimespec(time.Until(end).Nanoseconds())
		_, _, _ = syscall.RawSyscall(syscall.SYS_NANOSLEEP, uintptr(unsafe.Pointer(&left)), 0, 0)
	}
}
