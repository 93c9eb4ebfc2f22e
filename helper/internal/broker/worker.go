//go:build linux && (amd64 || arm64)

package broker

import (
	"errors"
	"fmt"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/sbx/sbx/helper/internal/caller"
)

const (
	// maxWorkers bounds the calls that can block at once, on FIFOs or full
	// sockets. Further calls wait their turn.
	maxWorkers = 2048
	// maxIdleWorkers is how many idle threads are kept.
	maxIdleWorkers = 4
	// maxQuestions bounds how often one call can be held for approval.
	maxQuestions = 16
)

// pool counts the threads that answer calls. A resting one is idle but does not listen.
type pool struct{ workers, idle, resting atomic.Int32 }

// worker is one thread that answers calls, one at a time. Its parts are made once
// and reused. Handlers do not see the worker or the Broker: newWorker shows all
// that each can reach.
type worker struct {
	broker *Broker
	caller *caller.Thread
	judge  judge
	actor  actor
	paths  resolver
	reply  replier
	tuner  tuner

	files     fileHandler
	sockets   socketHandler
	processes processHandler
	nest      nestHandler
}

func (b *Broker) newWorker() *worker {
	cfg, kernel := &b.config, &b.config.Kernel
	t := caller.New(b.listener, b.proc, kernel.ThreadPidfds)
	w := &worker{broker: b, caller: t}
	w.judge = judge{caller: t, layers: &b.layers}
	w.actor = actor{caller: t, judge: &w.judge, capabilities: cfg.Capabilities}
	w.paths = resolver{caller: t, judge: &w.judge, kernel: kernel, load: &b.load, deep: &b.pathMu.deep, journal: cfg.Journal}
	w.reply = replier{caller: t, listener: b.listener, kernel: kernel, replays: &b.replays, dummyFD: b.dummyFD}
	w.tuner = tuner{listener: b.listener, kernel: kernel, load: &b.load, trapsReads: cfg.Floor.TrapReads}
	w.files = fileHandler{
		caller: t, judge: &w.judge, actor: &w.actor, paths: &w.paths, reply: &w.reply, pathMu: &b.pathMu,
		floor: cfg.Floor, grants: &b.grants, terminals: &b.terminals, journal: cfg.Journal, began: b.began, hardLinks: &b.hardLinks,
	}
	w.sockets = socketHandler{
		caller: t, judge: &w.judge, actor: &w.actor, paths: &w.paths, reply: &w.reply, pathMu: &b.pathMu,
		kernel: kernel, features: cfg.Features, tree: cfg.Tree, tcp: &b.tcp, udp: &b.udp, unix: &b.unix, copies: &b.copies,
		createEntryLocked: w.files.createEntryLocked,
	}
	w.processes = processHandler{
		caller: t, judge: &w.judge, actor: &w.actor, paths: &w.paths, reply: &w.reply,
		kernel: kernel, tree: cfg.Tree, ipc: &b.ipc, udp: &b.udp, stderr: &b.stderr,
	}
	w.nest = nestHandler{
		caller: t, judge: &w.judge, paths: &w.paths, layers: &b.layers, inners: &b.inners,
		abi: cfg.Floor.ABI, features: cfg.Features, claimClient: b.ClaimClient, dismiss: b.dismiss,
	}
	return w
}

func (w *worker) close() {
	w.tuner.unpin()
	w.paths.close()
	w.sockets.diag.Close()
	w.caller.Close()
}

func (b *Broker) addWorker() {
	b.pool.idle.Add(1)
	b.pool.workers.Add(1)
	go func() {
		defer b.pool.workers.Add(-1)
		if err := b.newWorker().run(); err != nil {
			b.config.Failed(err)
		}
	}()
}

// run answers calls until no process is left, or enough other workers are idle.
func (w *worker) run() (err error) {
	if err := w.actor.lockThread(); err != nil {
		return err
	}
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the broker panicked: %v", cause)
		}
	}()
	defer w.close()
	b, table := w.broker, handlers()
	for {
		switch err := w.tuner.receive(w.caller); {
		case errors.Is(err, unix.ENOENT) && b.listener.Orphaned():
			return nil
		case errors.Is(err, unix.ENOENT):
			continue
		case err != nil:
			return fmt.Errorf("receive a system call: %w", err)
		}
		b.load.count(w.caller.TID)
		// Another thread has to listen meanwhile: this call may block, and a signal
		// makes one that waits to be received fail with EINTR, unless its handler has
		// SA_RESTART. See "Interaction with SA_RESTART" in seccomp_unotify(2).
		if b.pool.idle.Add(-1) == 0 && b.pool.resting.Load() == 0 && b.pool.workers.Load() < maxWorkers {
			b.addWorker()
		}
		if err := w.actor.matchCaller(); err != nil {
			return err
		}
		w.serve(table.of(w.caller.Nr))
		if b.pool.idle.Load()+b.pool.resting.Load() >= maxIdleWorkers && !w.tuner.pinned() {
			return nil
		}
		w.tuner.rest(&b.pool)
		b.pool.idle.Add(1)
	}
}

// serve carries out the call that was received, and answers it.
func (w *worker) serve(h *handler[*worker]) {
	handle := func() (int, error) { return w.handle(h) }
	switch kernel := &w.broker.config.Kernel; {
	case !w.judge.begin():
		w.reply.answer(0, unix.ENOSYS) // as if its broker had died
	case kernel.NoWaitKillable:
		w.reply.serveOnce(handle)
	case kernel.MayLoseReply:
		w.reply.serveKillable(handle, h.repeat)
	default:
		w.reply.answer(handle())
	}
}

// handle runs a handler. A denial comes before any act, so a call that a person
// approves can start over.
func (w *worker) handle(h *handler[*worker]) (int, error) {
	for {
		w.caller.TakeTurn()
		value, err := h.handle(w, (*args)(&w.caller.Args))
		w.caller.Release()
		w.caller.EndTurn()
		w.files.tellNotes()
		denied, ok := errors.AsType[*denial](err)
		if !ok {
			return value, err
		}
		if !w.judge.appeal(denied) || len(w.judge.approved) == maxQuestions {
			return 0, denied.errno
		}
		w.judge.approved = append(w.judge.approved, approval{denied.request, denied.by})
	}
}
