package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// The program "load KIND N" puts a bounded load on the machine.
//
//	private N, shared N  touch N MB, print "holding", and keep them until standard input ends
//	reserve N            map N MB and touch none
//	spin N               use N ms of CPU time
//	threads N            start N threads, and keep them until standard input ends
//	widen N              ask for every CPU, and wait until it has N again
func init() {
	programs["load"] = func(args []string) error {
		n, err := strconv.Atoi(args[1])
		if err != nil {
			return err
		}
		switch args[0] {
		case "private":
			return hold(n, unix.MAP_PRIVATE)
		case "shared":
			return hold(n, unix.MAP_SHARED)
		case "reserve":
			_, err = unix.Mmap(-1, 0, n<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
			time.Sleep(200 * time.Millisecond)
		case "spin":
			for used := (unix.Timespec{}); err == nil && used.Nano() < int64(n)*1e6; {
				err = unix.ClockGettime(unix.CLOCK_PROCESS_CPUTIME_ID, &used)
			}
		case "threads":
			for range n {
				go func() {
					runtime.LockOSThread()
					select {}
				}()
			}
			_, _ = os.Stdin.Read(make([]byte, 1))
		case "widen":
			return widen(n)
		}
		return err
	}
}

func hold(megabytes, flags int) error {
	memory, err := unix.Mmap(-1, 0, megabytes<<20, unix.PROT_READ|unix.PROT_WRITE, flags|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	for i := 0; i < len(memory); i += os.Getpagesize() {
		memory[i] = 1
	}
	fmt.Println("holding")
	_, _ = os.Stdin.Read(make([]byte, 1))
	return nil
}

func widen(want int) error {
	runtime.LockOSThread()
	var set unix.CPUSet
	set.Fill()
	_ = unix.SchedSetaffinity(0, &set) // a refusal is as good
	if !eventually(func() bool {
		set.Zero()
		return unix.SchedGetaffinity(0, &set) == nil && set.Count() == want
	}) {
		return errors.New("it kept the CPUs")
	}
	return nil
}
