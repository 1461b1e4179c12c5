-- Usage is summed as it is logged, over single days and over blocks of 32, so that
-- a report reads a few rows for each of its lines. A period is the number of days
-- since 1970 in UTC, divided by the span. Nothing here refers to another table,
-- since totals outlive users, servers, chats and the activity log.

-- +goose Up
ALTER TABLE activity ADD COLUMN client TEXT NOT NULL DEFAULT '';
ALTER TABLE activity ADD COLUMN project TEXT NOT NULL DEFAULT '';
CREATE INDEX activity_by_tool ON activity (tool, id);

-- One user's usage. The digest stands for the five columns after it, which
-- together could be longer than PostgreSQL allows in a key.
CREATE TABLE usage_details (
    user_id       TEXT NOT NULL,
    span          BIGINT NOT NULL,
    period        BIGINT NOT NULL,
    digest        TEXT NOT NULL,
    organizations TEXT NOT NULL,
    server        TEXT NOT NULL,
    tool          TEXT NOT NULL,
    model         TEXT NOT NULL,
    client        TEXT NOT NULL,
    calls         BIGINT NOT NULL,
    errors        BIGINT NOT NULL,
    input_tokens  BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    spend         DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (user_id, span, period, digest)
);

-- Everyone's usage, by one dimension at a time.
CREATE TABLE usage_totals (
    dimension     TEXT NOT NULL,
    span          BIGINT NOT NULL,
    period        BIGINT NOT NULL,
    name          TEXT NOT NULL,
    calls         BIGINT NOT NULL,
    errors        BIGINT NOT NULL,
    input_tokens  BIGINT NOT NULL,
    output_tokens BIGINT NOT NULL,
    spend         DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (dimension, span, period, name)
);
CREATE INDEX usage_days_of_user ON usage_totals (name, period) WHERE dimension = 'user' AND span = 1;

-- The names under which deleted users' usage is reported.
CREATE TABLE former_users (
    id   TEXT PRIMARY KEY,
    name TEXT NOT NULL
);

-- The budgets that were set through the API. The subject is "user" or "organization".
CREATE TABLE budgets (
    subject TEXT NOT NULL,
    name    TEXT NOT NULL,
    measure TEXT NOT NULL,
    per     TEXT NOT NULL,
    amount  DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (subject, name, measure, per)
);

-- The calls that the log still has are the first usage.
INSERT INTO usage_details
SELECT u.id, s.span, a.at / 86400000000 / s.span, a.server || '/' || a.tool, '', a.server, a.server || '/' || a.tool, '', '',
    COUNT(*), COUNT(CASE WHEN a.outcome = 'error' THEN 1 END), 0, 0, 0
FROM activity a JOIN users u ON u.name = a.user_name CROSS JOIN (SELECT 1 AS span UNION ALL SELECT 32) s
WHERE a.method = 'tools/call' AND a.outcome <> 'denied' AND a.server <> ''
GROUP BY u.id, s.span, a.at / 86400000000 / s.span, a.server, a.tool;

INSERT INTO usage_totals
SELECT d.dimension, span, period, CASE d.dimension WHEN 'user' THEN user_id WHEN 'server' THEN server WHEN 'tool' THEN tool ELSE '' END,
    SUM(calls), SUM(errors), 0, 0, 0
FROM usage_details CROSS JOIN (SELECT 'user' AS dimension UNION ALL SELECT 'organization' UNION ALL SELECT 'server'
    UNION ALL SELECT 'tool' UNION ALL SELECT 'client' UNION ALL SELECT 'day') d
GROUP BY 1, 2, 3, 4;
