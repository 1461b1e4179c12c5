package store_test

// Every test that opens its database with storetest.Open is part of the store's
// contract: `make e2e` runs it again on PostgreSQL.

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/patchbay/patchbay/internal/store"
	"github.com/patchbay/patchbay/internal/store/storetest"
)

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// fill puts a row in every lasting table.
func fill(t *testing.T, db *store.DB) {
	ctx := t.Context()
	ann := storetest.User(t, db, "ann", store.RoleAdmin)
	token := must(db.CreateToken(ctx, store.Token{UserID: ann.ID, Name: "é'\"", Scope: store.Scope{Agent: true}}, "hash"))
	must(db.CreateToken(ctx, store.Token{UserID: ann.ID, Kind: store.SessionToken, ParentID: token.ID}, "cookie"))
	check(db.LinkIdentity(ctx, "issuer", "subject", ann.ID))
	check(db.CreateServer(ctx, store.Server{Name: "added", Definition: []byte{0, 255}, Quarantined: true}))
	check(db.CreateServer(ctx, store.Server{Name: "filed"}))
	server := must(db.Servers(ctx))[0].ID
	check(db.PutListing(ctx, store.Listing{ServerID: server, EntryHash: "h", Data: []byte("{}")}))
	check(db.AddPins(ctx, server, []store.Pin{{Name: "a", Hash: "1"}, {Name: "a", Hash: "2", Definition: "new"}}))
	check(db.ApproveLaunches(ctx, "file", "x"))
	check(db.CreateKeyring(ctx, []byte("ring")))
	check(db.PutSecret(ctx, store.SecretKey{Subject: server, UserID: ann.ID}, []byte{1, 0, 2}))
	check(db.PutTemplate(ctx, store.Template{Organization: "default", Name: "t", Definition: json.RawMessage(`{}`)}))
	check(db.PutProvider(ctx, store.Provider{ID: "p", Name: "p", Definition: json.RawMessage(`{}`)}))
	check(db.PutModel(ctx, store.Model{Name: "m", Definition: json.RawMessage(`{}`)}))
	check(db.InitSettingPins(ctx, store.TemplateSettings, "file", store.SettingPins{"t": "1"}))
	check(db.InitSettingPins(ctx, store.ProviderSettings, "file", store.SettingPins{"p": "2"}))
	check(db.CreateWorkspace(ctx, &store.Workspace{ID: "ws", OwnerID: ann.ID, Name: "w", State: "stopped"}))
	check(db.AppendWorkspaceLog(ctx, "ws", "one", "t\x00wo"))
	must(db.CreateChat(ctx, store.Chat{ID: "chat", OwnerID: ann.ID, Archived: true}, func(e *store.ChatEdit) {
		e.Append("user", "hello", nil)
		e.Attach("empty", []byte{})
	}))
	check(db.AppendCalls(ctx, make([]store.Call, 70)))
}

func dump(t *testing.T, db *store.DB) []any {
	ctx := t.Context()
	server := must(db.Servers(ctx))[0].ID
	key := must(db.SecretKeys(ctx, server))[0]
	return []any{must(db.Users(ctx)), must(db.Memberships(ctx)), must(db.TokenByHash(ctx, "hash")), must(db.TokenByHash(ctx, "cookie")),
		must(db.UserByIdentity(ctx, "issuer", "subject")), must(db.Servers(ctx)), must(db.Listings(ctx, server, "h")),
		must(db.PinnedDefinition(ctx, server, store.Pin{Name: "a"})), must(db.ApprovedLaunches(ctx, "file")), must(db.Keyring(ctx)),
		must(db.Secret(ctx, key)), must(db.Templates(ctx)), must(db.Providers(ctx)), must(db.Models(ctx)), must(db.Workspaces(ctx, "")),
		must(db.SettingPins(ctx, store.TemplateSettings, "file")), must(db.SettingPins(ctx, store.ProviderSettings, "file")),
		must(db.WorkspaceLog(ctx, "ws", 0, 9)), must(db.Chat(ctx, "chat")), must(db.ChatMessages(ctx, "chat", 0, 9)),
		len(must(db.ChatFileContent(ctx, "chat", "empty"))), must(db.Calls(ctx, store.CallFilter{Limit: 99}))}
}

func TestABackupRestoresEverything(t *testing.T) {
	ctx, source, target := t.Context(), storetest.Open(t), storetest.Open(t)
	fill(t, source)
	path := filepath.Join(t.TempDir(), "backup")
	check(source.Backup(ctx, path))
	backup := must(store.Open(ctx, path))
	defer backup.Close()

	storetest.User(t, target, "bob", store.RoleMember)
	if must(target.HasUserData(ctx)) {
		t.Error("one user makes a database count as used")
	}
	changed := target.Signal(store.TopicServers).Wait()
	check(target.Restore(ctx, backup))
	<-changed
	if diff := cmp.Diff(dump(t, source), dump(t, target)); diff != "" || !must(target.HasUserData(ctx)) {
		t.Error(diff)
	}
	check(target.AppendCalls(ctx, make([]store.Call, 1)))
	if last := must(target.Calls(ctx, store.CallFilter{Limit: 1}))[0]; last.ID != 71 {
		t.Errorf("ids go on from %d", last.ID)
	}
}

func TestConstraintsHaveTheSameErrors(t *testing.T) {
	ctx, db := t.Context(), storetest.Open(t)
	fill(t, db)
	_, notText := db.User(ctx, "a\x00\xff")
	for _, c := range []struct{ got, want error }{
		{db.CreateServer(ctx, store.Server{Name: "added"}), store.ErrExists},
		{db.CreateKeyring(ctx, []byte("second")), store.ErrExists},
		{db.DeleteUser(ctx, must(db.User(ctx, "ann")).ID), store.ErrInUse},
		{db.DeleteServer(ctx, "none"), store.ErrNotFound},
		{notText, store.ErrNotFound},
	} {
		if !errors.Is(c.got, c.want) {
			t.Errorf("got %v, want %v", c.got, c.want)
		}
	}
}

func TestSettingsApprovedTogetherAreAllKept(t *testing.T) {
	ctx, db, kind := t.Context(), storetest.Open(t), store.ProviderSettings
	check(db.InitSettingPins(ctx, kind, "file", store.SettingPins{"first": "1", "a": "old"}))
	want := store.SettingPins{"first": "1"}
	var wg sync.WaitGroup
	for _, name := range []string{"a", "b", "c", "d", "e", "f", "g", "h"} {
		want[name] = "new"
		wg.Go(func() { check(db.PinSetting(ctx, kind, "file", name, "new")) })
	}
	wg.Wait()
	check(db.InitSettingPins(ctx, kind, "file", store.SettingPins{"late": "2"}))
	if diff := cmp.Diff(want, must(db.SettingPins(ctx, kind, "file"))); diff != "" {
		t.Error(diff)
	}
}

func TestWithLockAdmitsOneAtATime(t *testing.T) {
	db := storetest.Open(t)
	var wg sync.WaitGroup
	total := 0
	for range 4 {
		wg.Go(func() {
			check(db.WithLock(t.Context(), "count", func() error {
				seen := total
				time.Sleep(time.Millisecond)
				total = seen + 1
				return db.WithLock(t.Context(), "another", func() error { return nil })
			}))
		})
	}
	wg.Wait()
	if total != 4 {
		t.Errorf("%d of 4 increments are left", total)
	}
}
