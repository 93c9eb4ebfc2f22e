package session

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/sbx/sbx/policy/config"
	"github.com/sbx/sbx/transform"
)

// Router keeps one session for each conversation, under the profile that the
// config's router table gives its kind. It is safe for concurrent use.
type Router struct {
	// Sources are read when a conversation's session starts. The table chooses the Profile.
	Sources config.Sources
	// Options are those of each session. Policy, Workspace, Env and Key are
	// replaced, and the table can turn ApproveAll on.
	Options Options

	mu       sync.Mutex
	stopped  bool
	sessions map[conversation]*routed
}

type conversation struct{ kind, key string }

type routed struct {
	// ready is closed once the others are set.
	ready   chan struct{}
	session *Session
	err     error
}

// Session returns the conversation's session, and starts it if need be. Its Key
// is KIND:KEY. A kind that the table lacks is refused with transform.ErrRefused.
func (r *Router) Session(ctx context.Context, kind, key string) (*Session, error) {
	c := conversation{kind, key}
	r.mu.Lock()
	if r.stopped {
		r.mu.Unlock()
		return nil, ErrStopped
	}
	entry, known := r.sessions[c]
	if !known {
		if entry = (&routed{ready: make(chan struct{})}); r.sessions == nil {
			r.sessions = map[conversation]*routed{}
		}
		r.sessions[c] = entry
	}
	r.mu.Unlock()
	if known {
		select {
		case <-entry.ready:
			return entry.session, entry.err
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	defer close(entry.ready)
	if entry.session, entry.err = r.start(ctx, c); entry.err != nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.sessions[c] == entry {
			delete(r.sessions, c)
		}
	}
	return entry.session, entry.err
}

func (r *Router) start(ctx context.Context, c conversation) (*Session, error) {
	sources := r.Sources
	settings, err := config.Load(sources)
	if err != nil {
		return nil, err
	}
	route, ok := settings.Router[c.kind]
	if !ok {
		return nil, fmt.Errorf("%w: conversations of the kind %.40q have no route: add one to the router table in your config", transform.ErrRefused, c.kind)
	}
	sources.Profile = route.Profile
	if settings, err = config.Load(sources); err != nil {
		return nil, err
	}
	o := r.Options
	o.Policy, o.Workspace, o.Env, o.Key = settings.Policy, sources.Workspace, sources.Env, c.kind+":"+c.key
	o.ApproveAll = o.ApproveAll || route.Approval
	return New(ctx, o)
}

// End stops a conversation's session, if it has one. A later call starts another.
func (r *Router) End(kind, key string) error {
	r.mu.Lock()
	entry := r.sessions[conversation{kind, key}]
	delete(r.sessions, conversation{kind, key})
	r.mu.Unlock()
	return entry.stop()
}

// Stop stops every session, and refuses new ones.
func (r *Router) Stop() (err error) {
	r.mu.Lock()
	sessions := r.sessions
	r.sessions, r.stopped = nil, true
	r.mu.Unlock()
	for _, entry := range sessions {
		err = errors.Join(err, entry.stop())
	}
	return err
}

func (e *routed) stop() error {
	if e == nil {
		return nil
	}
	if <-e.ready; e.session == nil {
		return nil
	}
	return e.session.Stop()
}
