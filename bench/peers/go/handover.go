// Objects that keep changing hands, waits that keep being cancelled, and timeouts that expire.
package main

import (
	"context"
	"sync"
	"time"
)

type object struct {
	mutex sync.Mutex
	c     chan uint64 // used in place of the mutex, if there is one
	count uint64
}

func (o *object) use(uses int) {
	for range uses {
		if o.c != nil {
			o.c <- 1
			o.count += <-o.c
		} else {
			o.mutex.Lock()
			o.count++
			o.mutex.Unlock()
		}
	}
}

// handover has one goroutine make objects and use each, and another then use it as often.
func handover(uses int, withChannels bool) float64 {
	objects := min(2_000_000/uses, 100_000)
	conveyor := make(chan *object, 64)
	t0 := time.Now()
	go func() {
		for range objects {
			o := new(object)
			if withChannels {
				o.c = make(chan uint64, 1)
			}
			o.use(uses)
			conveyor <- o
		}
	}()
	for range objects {
		o := <-conveyor
		o.use(uses)
		check(o.count, uint64(2*uses))
	}
	return nsPer(t0, 2*objects*uses)
}

// cancelEach starts goroutines that wait for a channel or their context, and cancels each.
func cancelEach() float64 {
	const total, batch = 100_000, 1000
	var started, ended sync.WaitGroup
	var cancels [batch]context.CancelFunc
	never := make(chan uint64)
	t0 := time.Now()
	for range total / batch {
		started.Add(batch)
		ended.Add(batch)
		for i := range cancels {
			var ctx context.Context
			ctx, cancels[i] = context.WithCancel(context.Background())
			go func() {
				started.Done()
				select {
				case <-never:
					die("received what nobody sent")
				case <-ctx.Done():
				}
				ended.Done()
			}()
		}
		started.Wait()
		for _, cancel := range cancels {
			cancel()
		}
		ended.Wait()
	}
	return nsPer(t0, total)
}

// timeouts gives the CPU time of a receive that times out. Each goroutine reuses one timer.
func timeouts() float64 {
	const tasks, each = 10_000, 5
	c0 := cpuNs()
	fanOut(tasks, func(id int) {
		never := make(chan uint64)
		timer := time.NewTimer(time.Hour)
		seed := uint64(id + 1)
		for range each {
			seed = seed*6364136223846793005 + 1442695040888963407
			timer.Reset(time.Duration(50+(seed>>33)%50) * time.Millisecond)
			select {
			case <-never:
				die("received what nobody sent")
			case <-timer.C:
			}
		}
	})
	return float64(cpuNs()-c0) / (tasks * each)
}
