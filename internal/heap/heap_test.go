package heap

import (
	"context"
	"runtime"
	"testing"
	"time"
)

func TestTheDefaultBudgetLeavesRoomForItsOverhead(t *testing.T) {
	for available := int64(128 << 20); available < 1<<42; available += available / 7 {
		budget := BudgetWithin(available)
		if peak := budget + budget/4 + overheadBytes; peak > available-available/8 || budget < available/9 {
			t.Errorf("%d bytes give a budget of %d, which may take %d", available, budget, peak)
		}
	}
}

func TestTheLimitFollowsTheBudgetButSparesTheLiveHeap(t *testing.T) {
	const mib = 1 << 20
	full := Load{BudgetBytes: 1000 * mib, MappedBytes: 1000 * mib}
	if got := limitFor(full, reading{live: 50 * mib}); got+full.MappedBytes+programBytes != 1314*mib {
		t.Errorf("the limit is %d MiB", got/mib)
	}
	if got := limitFor(full, reading{live: 400 * mib}); got < 425*mib {
		t.Errorf("the limit is %d MiB, for 400 that are live", got/mib)
	}
}

func TestAnIdleProcessGivesGarbageBack(t *testing.T) {
	const size = 64 << 20
	garbage := make([]byte, size)
	runtime.GC()
	runtime.KeepAlive(garbage)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	Govern(ctx, func() Load {
		if read().resident < size/2 {
			cancel()
		}
		return Load{BudgetBytes: 1 << 30}
	})
	if resident := read().resident; resident >= size/2 {
		t.Errorf("%d bytes are still resident", resident)
	}
}
