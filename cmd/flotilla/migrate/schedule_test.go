package migrate

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
)

func TestScheduleKeepsTheOrderOfEachKey(t *testing.T) {
	const keyCount, writes = 40, 3000
	random := rand.New(rand.NewPCG(1, 2))
	var s schedule
	var want, got [keyCount][]int
	for n := range writes {
		touched := random.Perm(keyCount)[:1+random.IntN(8)/6]
		var keys [][]byte
		for _, k := range touched {
			keys = append(keys, fmt.Append(nil, "key:", k))
		}
		if n%500 == 250 {
			touched, keys = random.Perm(keyCount), nil
		}
		for _, k := range touched {
			want[k] = append(want[k], n)
		}
		s.add(random.IntN(10)/9, request{n, touched}, keys...)
	}
	if len(s.stages) > writes/10 {
		t.Errorf("%d writes take %d stages", writes, len(s.stages))
	}
	var mu sync.Mutex
	err := s.run(func(_ int, requests []request) error {
		mu.Lock()
		defer mu.Unlock()
		for _, r := range requests {
			for _, k := range r[1].([]int) {
				got[k] = append(got[k], r[0].(int))
			}
		}
		return nil
	})
	for k := range want {
		if err != nil || !slices.Equal(got[k], want[k]) {
			t.Fatalf("key %d had the writes %v, want %v (%v)", k, got[k], want[k], err)
		}
	}
}
