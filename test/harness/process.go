package harness

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

var firstInItsNamespace = regexp.MustCompile(`(?m)^NSpid:.*\s1$`)

// Process is a process's folder in /proc. The node is this machine.
type Process string

// FirstProcess finds the first process of a pod's first container.
func FirstProcess(pod *corev1.Pod) (Process, error) {
	_, container, _ := strings.Cut(pod.Status.ContainerStatuses[0].ContainerID, "://")
	processes, err := filepath.Glob("/proc/[0-9]*")
	if err != nil {
		return "", err
	}
	for _, process := range processes {
		// One that cannot be read has ended.
		cgroups, err := os.ReadFile(process + "/cgroup")
		if err != nil || !strings.Contains(string(cgroups), "/"+container+"\n") {
			continue
		}
		if status, err := os.ReadFile(process + "/status"); err == nil && firstInItsNamespace.Match(status) {
			return Process(process), nil
		}
	}
	return "", fmt.Errorf("%s has no process on this machine", pod.Name)
}

// Resident returns the bytes of the process's resident memory, without its children's.
func (p Process) Resident() (int64, error) { return p.memory("VmRSS") }

// PeakResident returns the most that Resident has ever been, as the kernel has recorded it.
func (p Process) PeakResident() (int64, error) { return p.memory("VmHWM") }

func (p Process) memory(field string) (int64, error) {
	status, err := os.ReadFile(string(p) + "/status")
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), "\n"+field+":")
	var kib int64
	if _, err := fmt.Sscan(rest, &kib); err != nil {
		return 0, fmt.Errorf("read %s of %s: %w", field, p, err)
	}
	return kib << 10, nil
}

// InSockets returns the bytes that wait in the TCP buffers of the process's pod. Under
// cgroup v2 they count against the memory limit, though they are not resident in any process.
func (p Process) InSockets() (total int64, err error) {
	tables, err := filepath.Glob(string(p) + "/net/tcp*")
	if err != nil {
		return 0, err
	}
	for _, table := range tables {
		text, err := os.ReadFile(table)
		if err != nil {
			return 0, err
		}
		_, rows, _ := strings.Cut(string(text), "\n")
		for row := range strings.Lines(rows) {
			const queues = 4 // The column tx_queue:rx_queue, in hex.
			for digits := range strings.SplitSeq(strings.Fields(row)[queues], ":") {
				waiting, err := strconv.ParseInt(digits, 16, 64)
				if err != nil {
					return 0, fmt.Errorf("read %s: %w", table, err)
				}
				total += waiting
			}
		}
	}
	return total, nil
}

// Ticks returns the processor time that the process has used, in the unit of /proc/stat.
func (p Process) Ticks() (int64, error) {
	stat, err := os.ReadFile(string(p) + "/stat")
	if err != nil {
		return 0, err
	}
	// The program's name, in brackets, may have spaces. utime and stime are the 12th and 13th fields after it.
	fields := strings.Fields(string(stat[strings.LastIndexByte(string(stat), ')')+1:]))
	var user, system int64
	if _, err := fmt.Sscan(fields[11]+" "+fields[12], &user, &system); err != nil {
		return 0, fmt.Errorf("read the times of %s: %w", p, err)
	}
	return user + system, nil
}
