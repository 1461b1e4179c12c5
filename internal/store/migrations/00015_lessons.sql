-- +goose Up
-- The terms of the searches that led a user to a tool. Under the empty user_id are
-- those on which several users agree, which is why that column is no foreign key.
CREATE TABLE lessons (
    user_id    TEXT NOT NULL,
    server_id  TEXT NOT NULL,
    tool       TEXT NOT NULL,
    pin        TEXT NOT NULL,
    terms      TEXT NOT NULL,
    learned_at BIGINT NOT NULL,
    PRIMARY KEY (user_id, server_id, tool, pin)
);
CREATE INDEX lessons_by_tool ON lessons (server_id, tool, pin, learned_at);
