package approval

import (
	"context"
	"errors"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

func create(tb testing.TB, m *Manager, r Request) Request {
	tb.Helper()
	r, err := m.Create(r)
	if err != nil {
		tb.Fatal(err)
	}
	return r
}

func TestNoAnswerInFiveMinutesDenies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var m Manager
		start, r := time.Now(), create(t, &m, Request{})
		if a, err := m.Wait(t.Context(), r.ID); err != nil || a != (Answer{By: ByTimeout}) || time.Since(start) != 5*time.Minute {
			t.Errorf("got %+v, %v after %v", a, err, time.Since(start))
		}
		if err := m.Resolve(r.ID, Answer{Approved: true}); !errors.Is(err, ErrDecided) {
			t.Errorf("a late answer gave %v", err)
		}
	})
}

func TestFirstAnswerIsKeptForTheWait(t *testing.T) {
	var m Manager
	r, other := create(t, &m, Request{Command: "a"}), create(t, &m, Request{Command: "b"})
	if got := m.Pending(); len(got) != 2 || got[0] != r || got[1] != other {
		t.Errorf("pending: %v", got)
	}
	var winner atomic.Pointer[Answer]
	var all sync.WaitGroup
	for i := range 100 {
		all.Go(func() {
			if a := (Answer{Approved: i%2 == 0, By: strconv.Itoa(i)}); m.Resolve(r.ID, a) == nil && winner.Swap(&a) != nil {
				t.Error("two answers were taken")
			}
		})
	}
	all.Wait()
	waited, _ := m.Wait(t.Context(), r.ID)
	if _, found, _ := m.Lookup(r.ID); waited != *winner.Load() || *found != waited || len(m.Pending()) != 1 {
		t.Errorf("Wait gave %v and Lookup %v, want %v", waited, found, winner.Load())
	}
	if err := m.Resolve(other.ID[:25], Answer{}); !errors.Is(err, ErrUnknown) {
		t.Errorf("a part of an id gave %v", err)
	}
}

func TestOpenQuestionsAreBounded(t *testing.T) {
	var m Manager
	for range maxPending {
		create(t, &m, Request{})
	}
	if a := m.Ask(t.Context(), Request{}); a.Approved || !strings.Contains(a.By, "answer some first") {
		t.Errorf("got %+v", a)
	}
}

func TestRelay(t *testing.T) {
	ours, theirs := net.Pipe()
	var host Manager
	held, withdrawn := make(chan struct{}), make(chan struct{})
	host.Notify = func(open context.Context, r Request) {
		if r.Command != "hold" {
			_ = host.Resolve(r.ID, Answer{Approved: true, By: r.Session + r.Command})
			return
		}
		close(held)
		<-open.Done()
		close(withdrawn)
	}
	go host.Serve(ours, "s")
	helper := Relay(theirs)
	var all sync.WaitGroup
	for i := range 100 {
		all.Go(func() {
			if a := helper.Ask(t.Context(), Request{Command: strconv.Itoa(i)}); !a.Approved || a.By != "s"+strconv.Itoa(i) {
				t.Errorf("question %d got %+v", i, a)
			}
		})
	}
	all.Wait()
	ctx, cancel := context.WithCancel(t.Context())
	all.Go(func() { <-held; cancel() })
	if a := helper.Ask(ctx, Request{Command: "hold"}); a != (Answer{By: ByWithdrawal}) {
		t.Errorf("a withdrawn question got %+v", a)
	}
	<-withdrawn
	_ = ours.Close()
	if a := helper.Ask(t.Context(), Request{}); a.Approved || a.By == ByTimeout {
		t.Errorf("without a host: %+v", a)
	}
}

func BenchmarkApproval(b *testing.B) {
	m := new(Manager)
	m.Notify = func(_ context.Context, r Request) { _ = m.Resolve(r.ID, Answer{Approved: true}) }
	for b.Loop() {
		if !m.Ask(b.Context(), Request{}).Approved {
			b.Fatal("denied")
		}
	}
}
