// Goroutines that do real work, so that a second core must help.
package main

import (
	"slices"
	"sync"
	"time"
)

// computeSteps takes about a microsecond for 500 steps, and returns 1.
func computeSteps(seed uint64, steps int) uint64 {
	state := seed + 1
	for range steps {
		state ^= state << 13
		state ^= state >> 7
		state ^= state << 17
	}
	return min(state, 1)
}

// forkNode is a binary tree in which each node spawns one half and runs the other.
func forkNode(levels int, index uint64) uint64 {
	if levels == 0 {
		return computeSteps(index, 10_000)
	}
	var left uint64
	var wg sync.WaitGroup
	wg.Add(1)
	go func() { left = forkNode(levels-1, index*2); wg.Done() }()
	right := forkNode(levels-1, index*2+1)
	wg.Wait()
	return left + right
}

func forkjoin() float64 {
	t0 := time.Now()
	check(forkNode(14, 0), 1<<14)
	return nsPer(t0, 1e6)
}

// pipeline passes items from a source through four stages to a sink.
func pipeline(microseconds int) float64 {
	const stages = 4
	items := 50_000 / microseconds
	var links [stages + 1]chan uint64
	for i := range links {
		links[i] = make(chan uint64, 64)
	}
	t0 := time.Now()
	fanOut(stages+2, func(id int) {
		for i := range uint64(items) {
			if id < stages {
				item := <-links[id]
				links[id+1] <- item + computeSteps(item, 500*microseconds)
			} else if id == stages {
				links[0] <- i
			} else {
				check(<-links[stages], i+stages)
			}
		}
	})
	return nsPer(t0, 1000*items)
}

func partition(keys []uint32) int {
	pivot := keys[(len(keys)-1)/2]
	for low, high := 0, len(keys)-1; ; low, high = low+1, high-1 {
		for keys[low] < pivot {
			low++
		}
		for keys[high] > pivot {
			high--
		}
		if low >= high {
			return high + 1
		}
		keys[low], keys[high] = keys[high], keys[low]
	}
}

func sortAlone(keys []uint32) {
	if len(keys) > 1 {
		lower := partition(keys)
		sortAlone(keys[:lower])
		sortAlone(keys[lower:])
	}
}

// sortRange is quicksort, which spawns a goroutine for the lower part of each large range.
func sortRange(keys []uint32) {
	if len(keys) <= 2048 {
		sortAlone(keys)
		return
	}
	lower := partition(keys)
	var wg sync.WaitGroup
	wg.Add(1)
	go func() { sortRange(keys[:lower]); wg.Done() }()
	sortRange(keys[lower:])
	wg.Wait()
}

func parallelSort() float64 {
	keys := make([]uint32, 2_000_000)
	seed, sum := uint64(1), uint64(0)
	for i := range keys {
		seed = seed*6364136223846793005 + 1442695040888963407
		keys[i] = uint32(seed >> 33)
		sum += uint64(keys[i])
	}
	t0 := time.Now()
	sortRange(keys)
	ms := nsPer(t0, 1e6)
	for _, key := range keys {
		sum -= uint64(key)
	}
	check(sum, 0)
	if !slices.IsSorted(keys) {
		die("the keys are out of order")
	}
	return ms
}
