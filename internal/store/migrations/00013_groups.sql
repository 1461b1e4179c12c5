-- +goose Up
ALTER TABLE users ADD COLUMN disabled BOOLEAN NOT NULL DEFAULT FALSE;

-- When the provider made the latest statement about the user's groups that was applied.
ALTER TABLE users ADD COLUMN groups_as_of BIGINT NOT NULL DEFAULT 0;
