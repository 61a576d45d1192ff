package activationtest

import (
	"errors"
	"testing"

	"golang.org/x/sys/unix"
)

// ReservePort returns a TCP port that is closed until the test listens on it, and that the kernel gives nobody else.
// A Pod shares the machine's network, so it would reach whoever had the port on any of its addresses.
func ReservePort(t testing.TB) int {
	t.Helper()
	socket, err := unix.Socket(unix.AF_INET6, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = unix.Close(socket) })
	err = errors.Join(
		unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0),
		unix.Bind(socket, &unix.SockaddrInet6{}),
		unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1))
	bound, unnamed := unix.Getsockname(socket)
	if err = errors.Join(err, unnamed); err != nil {
		t.Fatal(err)
	}
	return bound.(*unix.SockaddrInet6).Port
}
