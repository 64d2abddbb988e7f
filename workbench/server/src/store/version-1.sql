-- Times are microseconds since 1970. Tokens are HMACs under `gate.secret`.

CREATE TABLE gate (
    id TEXT NOT NULL,
    secret BLOB NOT NULL,
    -- The newest state of the registry that has been seen.
    checkpoint TEXT NOT NULL
) STRICT;

CREATE TABLE trace (
    sequence INTEGER PRIMARY KEY,
    hash BLOB NOT NULL,
    at INTEGER NOT NULL,
    -- These three repeat what the entry says, for lookups. Verification compares them.
    stratum INTEGER,
    obligations INTEGER NOT NULL,
    is_change INTEGER NOT NULL,
    entry TEXT NOT NULL
) STRICT;
CREATE INDEX changes ON trace (sequence) WHERE is_change;
CREATE INDEX blocked ON trace (sequence) WHERE stratum = 5;
CREATE TRIGGER no_edits BEFORE UPDATE ON trace BEGIN SELECT RAISE(ABORT, 'append-only'); END;
CREATE TRIGGER no_removals BEFORE DELETE ON trace BEGIN SELECT RAISE(ABORT, 'append-only'); END;

-- The last entry of each chain, and how many decisions each stratum has.
CREATE TABLE heads (chain TEXT PRIMARY KEY, hash BLOB NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE strata (stratum INTEGER PRIMARY KEY, decisions INTEGER NOT NULL) STRICT;

CREATE TABLE anchors (
    number INTEGER PRIMARY KEY,
    last INTEGER NOT NULL,
    digest BLOB NOT NULL,
    envelope TEXT NOT NULL
) STRICT;

CREATE TABLE payloads (
    sequence INTEGER PRIMARY KEY,
    keep_until INTEGER NOT NULL,
    payload TEXT NOT NULL
) STRICT;
CREATE INDEX payloads_due ON payloads (keep_until);

CREATE TABLE tasks (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    actor TEXT NOT NULL,
    deadline INTEGER NOT NULL,
    task TEXT NOT NULL
) STRICT;
CREATE INDEX tasks_due ON tasks (deadline);

-- The task of each uncommitted action, so that sending it again continues that task.
CREATE TABLE pending (
    action BLOB PRIMARY KEY,
    task INTEGER NOT NULL REFERENCES tasks ON DELETE CASCADE
) STRICT, WITHOUT ROWID;
CREATE INDEX pending_tasks ON pending (task);

CREATE TABLE reviews (
    task TEXT PRIMARY KEY,
    context BLOB NOT NULL,
    pin BLOB NOT NULL,
    role TEXT NOT NULL,
    expires INTEGER NOT NULL,
    ticket TEXT NOT NULL
) STRICT;

-- Totals and amounts are millionths, as 16 bytes.
CREATE TABLE windows (name BLOB PRIMARY KEY, total BLOB NOT NULL) STRICT, WITHOUT ROWID;
CREATE TABLE window_items (
    expires INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    name BLOB NOT NULL,
    amount BLOB NOT NULL,
    PRIMARY KEY (expires, sequence)
) STRICT, WITHOUT ROWID;

CREATE TABLE effects (
    sequence INTEGER PRIMARY KEY,
    action BLOB NOT NULL,
    case_id TEXT,
    at INTEGER NOT NULL,
    deadline INTEGER NOT NULL,
    -- Null while it is unknown.
    succeeded INTEGER,
    reported INTEGER NOT NULL DEFAULT 0,
    harmful INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX effects_unknown ON effects (action) WHERE succeeded IS NULL;
CREATE INDEX effects_costly ON effects (case_id, at)
    WHERE case_id IS NOT NULL AND (harmful OR succeeded IS NULL);

CREATE TABLE consumed (sequence INTEGER PRIMARY KEY) STRICT;

-- Verdicts other than `pass`, so that an action cannot be put to a verifier until it gives way.
CREATE TABLE refusals (
    action BLOB NOT NULL,
    verifier TEXT NOT NULL,
    expires INTEGER NOT NULL,
    heard TEXT NOT NULL,
    PRIMARY KEY (action, verifier)
) STRICT, WITHOUT ROWID;
CREATE INDEX refusals_due ON refusals (expires);

CREATE TABLE credentials (
    hash BLOB PRIMARY KEY,
    name TEXT NOT NULL,
    expires INTEGER NOT NULL,
    credential TEXT NOT NULL
) STRICT, WITHOUT ROWID;
