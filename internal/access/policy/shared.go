package policy

import (
	"context"
	"encoding/json"
	"errors"
	"time"

	"github.com/patchbay/patchbay/internal/base/wake"
	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/vault"
)

// storeTimeout bounds the statements that have no caller's context.
const storeTimeout = 10 * time.Second

// SharedApprovals does what Approvals does through a database, so that a call
// parked on one replica is listed and answered on any.
type SharedApprovals struct {
	DB    *store.DB
	Vault *vault.Vault
}

// Ask is Approvals.Ask.
func (a SharedApprovals) Ask(ctx context.Context, r Request, timeout time.Duration, progress func(id string)) (Answer, error) {
	r.prepare(timeout)
	plain, err := json.Marshal(r)
	if err != nil {
		return Answer{}, err
	}
	if err := a.DB.CreateApproval(ctx, r.ID, a.Vault.Seal(plain, "approval "+r.ID), r.Expires); err != nil {
		return Answer{}, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, ErrUnanswered)
	defer cancel()
	tick := time.NewTicker(progressEvery)
	defer tick.Stop()
	progress(r.ID)
	var row store.Approval
	for ctx.Err() == nil {
		changed := a.Changed().Wait()
		if row, err = a.DB.ApprovalAnswer(ctx, r.ID); err == nil {
			break
		}
		select {
		case <-changed:
		case <-tick.C:
			progress(r.ID)
		case <-ctx.Done():
		}
	}
	// An answer that came at the last moment counts: the person was told so.
	last, cancelLast := context.WithTimeout(context.WithoutCancel(ctx), storeTimeout)
	defer cancelLast()
	if taken, err := a.DB.TakeApproval(last, r.ID); err == nil {
		row = taken
	}
	if row.AnsweredBy == "" {
		return Answer{}, context.Cause(ctx)
	}
	return Answer{Approved: row.Approved, By: row.AnsweredBy}, nil
}

// Answer is Approvals.Answer.
func (a SharedApprovals) Answer(id string, answer Answer) error {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	err := a.DB.AnswerApproval(ctx, id, answer.By, answer.Approved)
	if errors.Is(err, store.ErrNotFound) {
		return ErrNotParked
	}
	return err
}

// List is Approvals.List.
func (a SharedApprovals) List() ([]Request, error) {
	ctx, cancel := context.WithTimeout(context.Background(), storeTimeout)
	defer cancel()
	rows, err := a.DB.Approvals(ctx)
	requests := make([]Request, 0, len(rows))
	for _, row := range rows {
		var r Request
		// One that was sealed before a restore can no longer be shown, and times out.
		if plain, err := a.Vault.Unseal(row.Sealed, "approval "+row.ID); err == nil && json.Unmarshal(plain, &r) == nil {
			requests = append(requests, r)
		}
	}
	return requests, err
}

// Changed is Approvals.Changed.
func (a SharedApprovals) Changed() *wake.Signal { return a.DB.Signal(store.TopicApprovals) }
