-- +goose Up
-- The name and address that the provider last gave, for the user's commits.
ALTER TABLE identities ADD COLUMN full_name TEXT NOT NULL DEFAULT '';
ALTER TABLE identities ADD COLUMN email TEXT NOT NULL DEFAULT '';
