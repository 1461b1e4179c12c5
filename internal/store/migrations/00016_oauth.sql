-- +goose Up
-- The MCP clients that have registered, or whose metadata document someone has agreed to.
CREATE TABLE oauth_clients (
    id            TEXT PRIMARY KEY,
    name          TEXT NOT NULL,
    redirect_uris TEXT NOT NULL,
    secret_hash   TEXT NOT NULL,
    authorized    BOOLEAN NOT NULL,
    created_at    BIGINT NOT NULL
);

-- A client's sign-in is one token, whose hash is that of the latest access token.
ALTER TABLE tokens ADD COLUMN client_id TEXT NOT NULL DEFAULT '';
ALTER TABLE tokens ADD COLUMN hash_expires_at BIGINT NOT NULL DEFAULT 0;

-- What gets that token's next access token: first a code, and then each refresh
-- token in turn. The refresh tokens all begin with the same family.
CREATE TABLE oauth_grants (
    family_hash  TEXT PRIMARY KEY,
    token_id     TEXT NOT NULL UNIQUE REFERENCES tokens ON DELETE CASCADE,
    secret_hash  TEXT NOT NULL,
    redirect_uri TEXT NOT NULL,
    challenge    TEXT NOT NULL,
    resource     TEXT NOT NULL,
    ends_at      BIGINT NOT NULL
);
