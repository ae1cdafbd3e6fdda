package mpsc

import (
	"runtime"
	"sync"
	"testing"
)

func TestAFullQueueRefusesUntilAValueIsPopped(t *testing.T) {
	q := New[int](2)
	if !q.Push(1) || !q.Push(2) || q.Push(3) {
		t.Fatal("it does not hold exactly two")
	}
	first, _ := q.Pop()
	if first != 1 || !q.Push(3) {
		t.Errorf("popped %d, or there is still no room", first)
	}
}

func TestEachProducersValuesArriveOnceAndInOrder(t *testing.T) {
	const producers, each = 8, 5000
	q := New[[2]int](16)
	var running sync.WaitGroup
	defer running.Wait()
	for producer := range producers {
		running.Go(func() {
			for n := range each {
				for !q.Push([2]int{producer, n}) {
					runtime.Gosched()
				}
			}
		})
	}
	var next [producers]int
	for popped := 0; popped < producers*each; {
		value, ok := q.Pop()
		if !ok {
			runtime.Gosched()
			continue
		}
		if value[1] != next[value[0]] {
			t.Errorf("got %v, want number %d", value, next[value[0]])
		}
		next[value[0]]++
		popped++
	}
}
