package store

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/patchbay/patchbay/internal/base/patch"
)

// TopicChats is notified when a chat appears, changes status, is archived, or
// loses its worker.
const TopicChats Topic = "chats"

// ChatTopic is notified on every change to a chat. Chats share a fixed number
// of topics, so that none needs forgetting.
func ChatTopic(id string) Topic { return Topic("chat." + id[max(0, len(id)-1):]) }

// ChatStatus is what a chat is doing.
type ChatStatus string

// The statuses of a chat.
const (
	ChatRunning        ChatStatus = "running"
	ChatWaiting        ChatStatus = "waiting"
	ChatInterrupting   ChatStatus = "interrupting"
	ChatRequiresAction ChatStatus = "requires_action"
	ChatError          ChatStatus = "error"
)

// Busy reports whether a turn is under way, and so needs a worker.
func (s ChatStatus) Busy() bool { return s != ChatWaiting && s != ChatError }

// A Chat is a conversation with a server-side agent.
type Chat struct {
	// These never change.
	ID, OwnerID, OrganizationID, ParentID string
	Title                                 string
	Labels                                map[string]string
	Scope                                 Scope
	CreatedAt                             time.Time

	UpdatedAt   time.Time
	Model       string
	Status      ChatStatus
	Archived    bool
	WorkspaceID string
	LastMessage int64
	ChatProgress
	// Draft is the text of the reply that is arriving.
	Draft string
	// Lease is the random name of the one worker that may advance the chat.
	Lease      string
	LeaseUntil time.Time
}

// ChatProgress is the part of a chat that no query looks into.
type ChatProgress struct {
	Project   string          `json:"project,omitempty"` // the directory of the local client that created it, which it may clone
	LastError string          `json:"last_error,omitempty"`
	Summary   string          `json:"summary,omitempty"`
	Approval  string          `json:"approval,omitempty"` // the one that a call awaits
	Queue     []QueuedMessage `json:"queue,omitempty"`
	Files     []ChatFile      `json:"files,omitempty"`
	Usage     ChatUsage       `json:"usage"`
	Limits    ChatLimits      `json:"limits"`

	Resume      bool  `json:"resume,omitzero"`  // deliver the queue once interrupted
	Limited     bool  `json:"limited,omitzero"` // a limit ended the last turn
	TurnSteps   int64 `json:"turn_steps,omitzero"`
	Workers     int   `json:"workers,omitzero"`      // how many have taken the chat up since its last step
	HistoryFrom int64 `json:"history_from,omitzero"` // the first message that the model still sees
	ImagesFrom  int64 `json:"images_from,omitzero"`  // the first whose images it still sees
	// ReasoningFrom is the first message whose reasoning is still sent back to the provider.
	ReasoningFrom int64 `json:"reasoning_from,omitzero"`
	// RefusedTools counts, by a tool's name, how often the provider has refused its definition.
	RefusedTools map[string]int `json:"refused_tools,omitempty"`

	// Agent is set once a coding agent has taken a turn.
	Agent *ChatAgent `json:"agent,omitempty"`
	// CreatedWorkspace is the id of the workspace that the chat made for itself, if it did.
	CreatedWorkspace string `json:"created_workspace,omitempty"`
	// Outcome says how the last turn ended.
	Outcome string `json:"outcome,omitempty"`
	// Changes sum up the attached diff. DiffIsStale says that it could not be renewed after the last turn.
	Changes     patch.Stats `json:"changes,omitzero"`
	DiffIsStale bool        `json:"diff_is_stale,omitzero"`
	// DiffIsOnlyCopy says that the attached diff is of a workspace that has been deleted.
	DiffIsOnlyCopy bool `json:"diff_is_only_copy,omitzero"`
}

// A ChatAgent is the session of a chat's coding agent, which keeps the conversation itself.
type ChatAgent struct {
	// Session can be loaded only by this Harness, in this Workspace.
	Session   string `json:"session"`
	Harness   string `json:"harness"`
	Workspace string `json:"workspace"`
	// Sent is the id of the last message that the agent was given, and Answered says that it then ended its turn.
	Sent     int64 `json:"sent"`
	Answered bool  `json:"answered,omitzero"`
}

// A QueuedMessage waits for the current turn to end.
type QueuedMessage struct {
	// ID is empty in a message that an older version has queued.
	ID        string    `json:"id,omitempty"`
	Text      string    `json:"text"`
	CreatedAt time.Time `json:"created_at"`
}

// A ChatFile describes a file that a chat attached.
type ChatFile struct {
	Name string `json:"name"`
	Size int    `json:"size"`
}

// ChatUsage is what a chat has used. Input includes the tokens read from the cache and written to it.
type ChatUsage struct {
	Steps            int64   `json:"steps"`
	InputTokens      int64   `json:"input_tokens"`
	CachedTokens     int64   `json:"cached_tokens"`
	CacheWriteTokens int64   `json:"cache_write_tokens,omitzero"`
	OutputTokens     int64   `json:"output_tokens"`
	Spend            float64 `json:"spend"`
}

// ChatLimits end a turn. Zero leaves a limit to the configuration.
type ChatLimits struct {
	MaxSteps  int64   `json:"max_steps,omitzero"`
	MaxTokens int64   `json:"max_tokens,omitzero"`
	MaxSpend  float64 `json:"max_spend,omitzero"`
}

const chatColumns = `id, owner_id, organization_id, parent_id, title, model, labels, scope, created_at,
	updated_at, status, archived, workspace_id, last_message, progress, draft, lease, lease_until`

func (c *Chat) fields() []any {
	return []any{&c.ID, &c.OwnerID, &c.OrganizationID, &c.ParentID, &c.Title, &c.Model, asJSON{v: &c.Labels}, asJSON{v: &c.Scope},
		(*micros)(&c.CreatedAt), (*micros)(&c.UpdatedAt), &c.Status, &c.Archived, &c.WorkspaceID, &c.LastMessage,
		asJSON{v: &c.ChatProgress}, &c.Draft, &c.Lease, (*micros)(&c.LeaseUntil)}
}

// A ChatMessage is one entry of a transcript, which only ever grows.
type ChatMessage struct {
	ID        int64
	Role      string
	Text      string
	Detail    json.RawMessage
	CreatedAt time.Time
}

func (m *ChatMessage) fields() []any {
	return []any{&m.ID, &m.Role, &m.Text, asJSON{v: &m.Detail}, (*micros)(&m.CreatedAt)}
}

// A ChatEdit is a change to a chat, which commits as a whole or not at all.
type ChatEdit struct {
	Chat
	// Appended are the messages that the edit adds.
	Appended []ChatMessage

	files map[string][]byte
}

// Append adds a message to the transcript.
func (e *ChatEdit) Append(role, text string, detail json.RawMessage) {
	e.LastMessage++
	e.Appended = append(e.Appended, ChatMessage{ID: e.LastMessage, Role: role, Text: sanitizeText(text), Detail: detail, CreatedAt: e.UpdatedAt})
}

// Attach stores a file in place of any of the same name. Nil content removes it.
func (e *ChatEdit) Attach(name string, content []byte) {
	if e.files == nil {
		e.files = map[string][]byte{}
	}
	e.files[name] = content
	e.Files = slices.DeleteFunc(e.Files, func(f ChatFile) bool { return f.Name == name })
	if content != nil {
		e.Files = append(e.Files, ChatFile{Name: name, Size: len(content)})
	}
}

// sanitizeText replaces what PostgreSQL refuses in text.
func sanitizeText(text string) string {
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", "\uFFFD")
}

// CreateChat stores a chat along with its first edit.
func (db *DB) CreateChat(ctx context.Context, c Chat, edit func(*ChatEdit)) (Chat, error) {
	c.Title, c.CreatedAt, c.UpdatedAt = sanitizeText(c.Title), now(), now()
	e := ChatEdit{Chat: c}
	edit(&e)
	err := db.inTransaction(ctx, TopicChats, func(tx *sql.Tx) error {
		if _, err := tx.ExecContext(ctx, `INSERT INTO chats (`+chatColumns+`) VALUES (`+placeholders(1, len(e.fields()))+`)`, e.fields()...); err != nil {
			return err
		}
		return e.insert(ctx, tx)
	})
	return e.Chat, err
}

// EditChat changes a chat under the lock on its row. If edit fails, nothing
// changes. edit must not wait for anything.
func (db *DB) EditChat(ctx context.Context, id string, edit func(*ChatEdit) error) (ChatEdit, error) {
	var (
		before Chat
		e      ChatEdit
	)
	err := db.inTransaction(ctx, ChatTopic(id), func(tx *sql.Tx) (err error) {
		// An update is how both databases let a transaction lock a row.
		before, err = queryOne[Chat](ctx, tx, `UPDATE chats SET updated_at = $2 WHERE id = $1 RETURNING `+chatColumns, id, micros(now()))
		if err != nil {
			return err
		}
		e.Chat = before
		if err := edit(&e); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, `UPDATE chats SET status = $2, archived = $3, workspace_id = $4, last_message = $5,
			progress = $6, draft = $7, lease = $8, lease_until = $9, model = $10 WHERE id = $1`,
			id, e.Status, e.Archived, e.WorkspaceID, e.LastMessage, asJSON{v: e.ChatProgress}, sanitizeText(e.Draft), e.Lease,
			micros(e.LeaseUntil), e.Model); err != nil {
			return err
		}
		return e.insert(ctx, tx)
	})
	if err == nil && (e.Status != before.Status || e.Archived != before.Archived || e.Lease == "" && before.Lease != "") {
		db.Notify(TopicChats)
	}
	return e, err
}

// insert stores the messages and files that the edit added.
func (e *ChatEdit) insert(ctx context.Context, tx *sql.Tx) error {
	for _, m := range e.Appended {
		if _, err := tx.ExecContext(ctx, `INSERT INTO chat_messages (chat_id, id, role, text, detail, created_at) VALUES ($1, $2, $3, $4, $5, $6)`,
			e.ID, m.ID, m.Role, m.Text, asJSON{v: m.Detail}, micros(m.CreatedAt)); err != nil {
			return err
		}
	}
	for name, content := range e.files {
		_, err := tx.ExecContext(ctx, `DELETE FROM chat_files WHERE chat_id = $1 AND name = $2`, e.ID, name)
		if err == nil && content != nil {
			_, err = tx.ExecContext(ctx, `INSERT INTO chat_files (chat_id, name, content) VALUES ($1, $2, $3)`, e.ID, name, content)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// placeholders returns n of them, counting from $first.
func placeholders(first, n int) string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprint("$", first+i)
	}
	return strings.Join(list, ", ")
}

// SetChatDraft replaces a chat's draft, or returns ErrNotFound if the lease is lost.
func (db *DB) SetChatDraft(ctx context.Context, id, lease, draft string) error {
	return db.execAndNotify(ctx, ChatTopic(id), `UPDATE chats SET draft = $3 WHERE id = $1 AND lease = $2`, id, lease, sanitizeText(draft))
}

// A ChatLease says who works on a busy chat, if anyone does.
type ChatLease struct {
	ChatID, OwnerID string
	Status          ChatStatus
	Lease           string
	Until           time.Time
}

func (l *ChatLease) fields() []any {
	return []any{&l.ChatID, &l.OwnerID, &l.Status, &l.Lease, (*micros)(&l.Until)}
}

const busyChats = `status IN ('running', 'interrupting', 'requires_action')`

// ChatLeases lists the busy chats, the longest untouched first.
func (db *DB) ChatLeases(ctx context.Context) ([]ChatLease, error) {
	return queryAll[ChatLease](ctx, db.read, `SELECT id, owner_id, status, lease, lease_until FROM chats WHERE `+busyChats+` ORDER BY updated_at`)
}

// RenewChatLeases extends those of the leases that are still held.
func (db *DB) RenewChatLeases(ctx context.Context, leases []string, until time.Time) error {
	args := []any{micros(until)}
	for _, lease := range leases {
		args = append(args, lease)
	}
	_, err := db.write.ExecContext(ctx, `UPDATE chats SET lease_until = $1 WHERE `+busyChats+` AND lease IN (`+placeholders(2, len(leases))+`)`, args...)
	return err
}

// Chat returns one chat.
func (db *DB) Chat(ctx context.Context, id string) (Chat, error) {
	return queryOne[Chat](ctx, db.read, `SELECT `+chatColumns+` FROM chats WHERE id = $1`, sanitizeText(id))
}

// A ChatFilter chooses among one user's chats. Its zero members match any chat,
// except that archived chats need Archived.
type ChatFilter struct {
	OwnerID, ParentID, WorkspaceID string
	Archived                       bool
	Labels                         map[string]string
	Text                           string // in what the user or the agent said
	After                          string // the id of the previous page's last chat
	Limit                          int
}

// Chats lists chats, newest first.
func (db *DB) Chats(ctx context.Context, f ChatFilter) ([]Chat, error) {
	query := `SELECT ` + chatColumns +
		` FROM chats c WHERE owner_id = $1 AND $2 IN ('', parent_id) AND $3 IN ('', workspace_id) AND archived IN (FALSE, $4)`
	args := []any{f.OwnerID, f.ParentID, f.WorkspaceID, f.Archived, f.Limit}
	where := func(condition string, arg string) {
		args = append(args, sanitizeText(arg))
		query += " AND " + strings.ReplaceAll(condition, "?", placeholders(len(args), 1))
	}
	// replace is a search without wildcards that both databases have.
	for key, value := range f.Labels {
		pair, _ := json.Marshal(map[string]string{key: value})
		where(`replace(labels, ?, '') <> labels`, string(pair[1:len(pair)-1]))
	}
	if f.Text != "" {
		where(`EXISTS (SELECT 1 FROM chat_messages m WHERE m.chat_id = c.id AND m.role IN ('user', 'assistant')
			AND replace(lower(m.text), lower(?), '') <> lower(m.text))`, f.Text)
	}
	if f.After != "" {
		where(`(created_at, id) < (SELECT created_at, id FROM chats WHERE id = ?)`, f.After)
	}
	return queryAll[Chat](ctx, db.read, query+` ORDER BY created_at DESC, id DESC LIMIT $5`, args...)
}

const selectChatMessages = `SELECT id, role, text, detail, created_at FROM chat_messages WHERE chat_id = $1 `

// ChatMessages lists the messages with ids from first to last, of every role.
func (db *DB) ChatMessages(ctx context.Context, chatID string, first, last int64) ([]ChatMessage, error) {
	return queryAll[ChatMessage](ctx, db.read, selectChatMessages+`AND id BETWEEN $2 AND $3 ORDER BY id`, chatID, first, last)
}

// ChatPage lists, newest first, the messages before an id that hold text for
// people and, with tools, the calls and their results.
func (db *DB) ChatPage(ctx context.Context, chatID string, before int64, limit int, tools bool) ([]ChatMessage, error) {
	shown := `role IN ('user', 'assistant', 'notice') AND text <> ''`
	if tools {
		shown = `role IN ('user', 'assistant', 'notice', 'tool')`
	}
	return queryAll[ChatMessage](ctx, db.read, selectChatMessages+`AND id < $2 AND `+shown+` ORDER BY id DESC LIMIT $3`, chatID, before, limit)
}

// ChatFileContent returns an attached file.
func (db *DB) ChatFileContent(ctx context.Context, chatID, name string) (content []byte, err error) {
	err = db.read.QueryRowContext(ctx, `SELECT content FROM chat_files WHERE chat_id = $1 AND name = $2`, chatID, sanitizeText(name)).Scan(&content)
	if errors.Is(err, sql.ErrNoRows) {
		err = ErrNotFound
	}
	return content, err
}
