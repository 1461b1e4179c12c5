-- +goose Up
-- The versions of tools, prompts and instructions that were held for some user. They are then held for all.
CREATE TABLE holds (
    server_id TEXT NOT NULL REFERENCES servers ON DELETE CASCADE,
    kind      TEXT NOT NULL,
    name      TEXT NOT NULL,
    hash      TEXT NOT NULL,
    reason    TEXT NOT NULL,
    PRIMARY KEY (server_id, hash)
);
