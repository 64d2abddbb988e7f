-- The tables that the earliest states of version 2 lack.

CREATE TABLE IF NOT EXISTS proposals (
    action bytea NOT NULL,
    budget bytea NOT NULL,
    call bytea NOT NULL,
    class text NOT NULL,
    expires bigint NOT NULL,
    PRIMARY KEY (action, budget)
);
CREATE INDEX IF NOT EXISTS proposals_due ON proposals (expires);

CREATE TABLE IF NOT EXISTS asked (call bytea PRIMARY KEY, at bigint NOT NULL);

CREATE TABLE IF NOT EXISTS untrusted (name bytea PRIMARY KEY, at bigint NOT NULL);
CREATE INDEX IF NOT EXISTS untrusted_due ON untrusted (at);
