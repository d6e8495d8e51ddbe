// The Go peer, which defines the workloads. Usage: bench-go WORKLOAD WORKERS [SIZE].
// Each output line is "METRIC VALUE UNIT".
package main

import (
	"fmt"
	"net"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

func die(a ...any) {
	fmt.Fprintln(os.Stderr, a...)
	os.Exit(1)
}

func check(got, want uint64) {
	if got != want {
		die("bad checksum:", got, "want", want)
	}
}

func report(name string, v float64, unit string) { fmt.Printf("%s %.4f %s\n", name, v, unit) }

func reportPercentiles(name string, samples []time.Duration) {
	slices.Sort(samples)
	report(name+"_p50", float64(samples[len(samples)/2])/1e3, "us")
	report(name+"_p99", float64(samples[len(samples)*99/100])/1e3, "us")
}

func nsPer(t0 time.Time, n int) float64 { return float64(time.Since(t0)) / float64(n) }

// statusKB reads one field of /proc/self/status.
func statusKB(key string) float64 {
	b, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := strings.Cut(string(b), key)
	v, _ := strconv.ParseFloat(strings.Fields(rest)[0], 64)
	return v
}

func cpuNs() int64 {
	var r syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &r)
	return r.Utime.Nano() + r.Stime.Nano()
}

// fanOut runs f(0..n-1) as n tasks and waits for them.
func fanOut(n int, f func(int)) {
	var wg sync.WaitGroup
	wg.Add(n)
	for i := range n {
		go func() { f(i); wg.Done() }()
	}
	wg.Wait()
}

func yield(tasks int) float64 {
	const total = 2_000_000
	var sum atomic.Uint64
	t0 := time.Now()
	fanOut(tasks, func(int) {
		n := 0
		for ; n < total/tasks; n++ {
			runtime.Gosched()
		}
		sum.Add(uint64(n))
	})
	check(sum.Load(), total)
	return nsPer(t0, total)
}

func spawn() float64 {
	const total, batch = 1_000_000, 1000
	var sum atomic.Uint64
	var wg sync.WaitGroup
	task := func() { sum.Add(1); wg.Done() }
	t0 := time.Now()
	for range total / batch {
		wg.Add(batch)
		for range batch {
			go task()
		}
		wg.Wait()
	}
	check(sum.Load(), total)
	return nsPer(t0, total)
}

func skynetNode(parent chan<- uint64, num, size uint64) {
	if size == 1 {
		parent <- num
		return
	}
	c := make(chan uint64, 10)
	for i := range uint64(10) {
		go skynetNode(c, num+i*(size/10), size/10)
	}
	var sum uint64
	for range 10 {
		sum += <-c
	}
	parent <- sum
}

func skynet() float64 {
	t0 := time.Now()
	c := make(chan uint64, 1)
	go skynetNode(c, 0, 1_000_000)
	check(<-c, 499_999_500_000)
	ms := nsPer(t0, 1e6)
	report("skynet_peak", statusKB("VmHWM:")/1024, "MiB")
	return ms
}

func pingpong() float64 {
	const trips = 1_000_000
	ping, pong := make(chan uint64), make(chan uint64)
	t0 := time.Now()
	go func() {
		for range trips {
			pong <- <-ping + 1
		}
	}()
	var v uint64
	for range trips {
		ping <- v
		v = <-pong
	}
	check(v, trips)
	return nsPer(t0, trips)
}

func mpmc() float64 {
	const each = 1_000_000
	c := make(chan uint64, 128)
	var sum atomic.Uint64
	t0 := time.Now()
	fanOut(8, func(id int) {
		var s uint64
		for i := range uint64(each) {
			if id < 4 {
				c <- i
			} else {
				s += <-c
			}
		}
		sum.Add(s)
	})
	check(sum.Load(), 4*each*(each-1)/2)
	return nsPer(t0, 4*each)
}

func mutex() float64 {
	const tasks, each = 64, 50_000
	var mu sync.Mutex
	var n uint64
	t0 := time.Now()
	fanOut(tasks, func(int) {
		for range each {
			mu.Lock()
			n++
			mu.Unlock()
		}
	})
	check(n, tasks*each)
	return nsPer(t0, tasks*each)
}

func timers() float64 {
	const tasks, each = 10_000, 20
	late := make([]time.Duration, tasks*each)
	var sum atomic.Uint64
	c0 := cpuNs()
	fanOut(tasks, func(id int) {
		seed, total := uint64(id+1), uint64(0)
		for i := range each {
			seed = seed*6364136223846793005 + 1442695040888963407
			ms := 1 + (seed>>33)%50
			d, t0 := time.Duration(ms)*time.Millisecond, time.Now()
			time.Sleep(d)
			late[id*each+i] = time.Since(t0) - d
			total += ms
		}
		sum.Add(total)
	})
	cpu := cpuNs() - c0
	check(sum.Load(), 5102995)
	reportPercentiles("timers", late)
	return float64(cpu) / (tasks * each)
}

func parked(n int) float64 {
	never := make(chan struct{})
	var started atomic.Uint64
	task := func() { started.Add(1); <-never }
	before := statusKB("VmRSS:") + statusKB("VmPTE:")
	for range n {
		go task()
	}
	for started.Load() < uint64(n) {
		time.Sleep(time.Millisecond)
	}
	check(uint64(runtime.NumGoroutine()), uint64(n+1))
	return (statusKB("VmRSS:") + statusKB("VmPTE:") - before) * 1024 / float64(n)
}

// selects has one receiver choose among four unbuffered channels, each with its own sender.
func selects() float64 {
	const each = 250_000
	var c [4]chan uint64
	t0 := time.Now()
	for i := range c {
		c[i] = make(chan uint64)
		go func() {
			for v := range uint64(each) {
				c[i] <- v
			}
		}()
	}
	var sum, v uint64
	for range 4 * each {
		select {
		case v = <-c[0]:
		case v = <-c[1]:
		case v = <-c[2]:
		case v = <-c[3]:
		}
		sum += v
	}
	check(sum, 4*each*(each-1)/2)
	return nsPer(t0, 4*each)
}

// wake times a send from another thread until the parked receiver runs. A goroutine locked to its
// thread is the nearest that Go has to a plain thread without cgo.
func wake() {
	delays := make([]time.Duration, 2000)
	there, back := make(chan time.Time), make(chan int)
	go func() {
		runtime.LockOSThread()
		for i := range delays {
			syscall.Nanosleep(&syscall.Timespec{Nsec: 100_000}, nil)
			there <- time.Now()
			check(uint64(<-back), uint64(i))
		}
	}()
	for i := range delays {
		delays[i] = time.Since(<-there)
		back <- i
	}
	reportPercentiles("wake", delays)
}

func main() {
	if len(os.Args) < 3 {
		die("usage: bench-go WORKLOAD WORKERS [SIZE]")
	}
	workers, _ := strconv.Atoi(os.Args[2])
	runtime.GOMAXPROCS(workers)
	switch w := os.Args[1]; w {
	case "yield2":
		report("yield", yield(2), "ns")
	case "yield1000":
		report("yield", yield(1000), "ns")
	case "spawn":
		report(w, spawn(), "ns")
	case "skynet":
		report(w, skynet(), "ms")
	case "pingpong":
		report(w, pingpong(), "ns")
	case "mpmc":
		report(w, mpmc(), "ns")
	case "mutex":
		report(w, mutex(), "ns")
	case "timers":
		report(w, timers(), "ns")
	case "parked":
		report(w, parked(100_000), "B")
	case "forkjoin":
		report(w, forkjoin(), "ms")
	case "select":
		report(w, selects(), "ns")
	case "handover_mutex", "handover_chan":
		uses, _ := strconv.Atoi(os.Args[3])
		report("handover", handover(uses, w == "handover_chan"), "ns")
	case "cancel":
		report(w, cancelEach(), "ns")
	case "timeouts":
		report(w, timeouts(), "ns")
	case "wake":
		wake()
	case "http":
		serveEach(func(c net.Conn) { answer(c, 0, nil) })
	case "http_deadlines":
		serveEach(func(c net.Conn) { answer(c, timeout, nil) })
	case "http_busy", "http_hogs":
		for range 4 {
			go compute()
		}
		serveEach(func(c net.Conn) { answer(c, 0, nil) })
	case "proxy":
		serveEach(relay)
	case "fanout":
		fanout()
	case "pipeline":
		microseconds, _ := strconv.Atoi(os.Args[3])
		report(w, pipeline(microseconds), "us")
	case "sort":
		report(w, parallelSort(), "ms")
	default:
		die("unknown workload", w)
	}
}
