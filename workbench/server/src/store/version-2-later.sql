-- The tables that the earliest states of version 2 lack.

-- The calls that needed a verifier, for a refusal that comes later and alone.
CREATE TABLE IF NOT EXISTS proposals (
    action BLOB NOT NULL,
    budget BLOB NOT NULL,
    call BLOB NOT NULL,
    class TEXT NOT NULL,
    expires INTEGER NOT NULL,
    PRIMARY KEY (action, budget)
) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS proposals_due ON proposals (expires);

-- The calls that have been put to a sampled verifier, until its answer is stored.
CREATE TABLE IF NOT EXISTS asked (call BLOB PRIMARY KEY, at INTEGER NOT NULL) STRICT, WITHOUT ROWID;

-- The sessions and inputs that are known to be untrusted.
CREATE TABLE IF NOT EXISTS untrusted (name BLOB PRIMARY KEY, at INTEGER NOT NULL) STRICT, WITHOUT ROWID;
CREATE INDEX IF NOT EXISTS untrusted_due ON untrusted (at);
