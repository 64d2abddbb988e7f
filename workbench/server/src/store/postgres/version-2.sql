-- The tables that SQLite has at version 2. Its two files say what the columns hold.
-- `rowid` stands in for SQLite's own, where rows are listed in the order of their making.

CREATE TABLE version (number bigint NOT NULL);
INSERT INTO version VALUES (2);

CREATE TABLE gate (
    id text NOT NULL,
    secret bytea NOT NULL,
    checkpoint text NOT NULL,
    witness text NOT NULL DEFAULT '',
    time bigint NOT NULL DEFAULT 0,
    leapt boolean NOT NULL DEFAULT false,
    clock_settings bigint NOT NULL DEFAULT 0,
    forgot_at bigint,
    passes_after bigint,
    last_task bigint NOT NULL DEFAULT 0,
    shut text,
    epoch bigint NOT NULL DEFAULT 0
);

CREATE TABLE trace (
    sequence bigint PRIMARY KEY,
    hash bytea NOT NULL,
    at bigint NOT NULL,
    stratum bigint,
    obligations bigint NOT NULL,
    is_change boolean NOT NULL,
    entry text NOT NULL
) WITH (toast_tuple_target = 8160);
CREATE INDEX changes ON trace (sequence) WHERE is_change;
CREATE INDEX blocked ON trace (sequence) WHERE stratum = 5;
-- This stops even the owner's slips. What stops the role that serves is its lack of privileges.
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'append-only'; END $$;
CREATE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON trace EXECUTE FUNCTION refuse();

CREATE TABLE heads (chain text PRIMARY KEY, hash bytea NOT NULL);
CREATE TABLE strata (stratum bigint PRIMARY KEY, decisions bigint NOT NULL);
CREATE TABLE anchors (
    number bigint PRIMARY KEY,
    last bigint NOT NULL,
    digest bytea NOT NULL,
    envelope text NOT NULL
);

CREATE TABLE payloads (sequence bigint PRIMARY KEY, keep_until bigint NOT NULL, payload text NOT NULL)
    WITH (toast_tuple_target = 8160);
CREATE INDEX payloads_due ON payloads (keep_until);
-- Compressing each would cost more, while the lock is held, than writing it does.
ALTER TABLE trace ALTER entry SET STORAGE EXTERNAL;
ALTER TABLE payloads ALTER payload SET STORAGE EXTERNAL;

CREATE TABLE tasks (
    number bigint PRIMARY KEY,
    actor text NOT NULL,
    deadline bigint NOT NULL,
    task text NOT NULL
);
CREATE INDEX tasks_due ON tasks (deadline);

CREATE TABLE pending (action bytea PRIMARY KEY, task bigint NOT NULL REFERENCES tasks ON DELETE CASCADE);
CREATE INDEX pending_tasks ON pending (task);

CREATE TABLE reviews (
    task text PRIMARY KEY,
    context bytea NOT NULL,
    pin bytea NOT NULL,
    role text NOT NULL,
    expires bigint NOT NULL,
    ticket text NOT NULL,
    effect bytea,
    rowid bigint GENERATED ALWAYS AS IDENTITY
);

CREATE TABLE questions (
    ticket text PRIMARY KEY,
    context bytea NOT NULL,
    expires bigint NOT NULL,
    question text NOT NULL
);
CREATE INDEX questions_due ON questions (expires);

CREATE TABLE windows (name bytea PRIMARY KEY, total bytea NOT NULL);
CREATE TABLE window_items (
    expires bigint NOT NULL,
    sequence bigint NOT NULL,
    name bytea NOT NULL,
    amount bytea NOT NULL,
    PRIMARY KEY (expires, sequence, name)
);

CREATE TABLE effects (
    sequence bigint PRIMARY KEY,
    action bytea NOT NULL,
    case_id text,
    at bigint NOT NULL,
    deadline bigint NOT NULL,
    succeeded boolean,
    reported boolean NOT NULL DEFAULT false,
    harmful boolean NOT NULL DEFAULT false,
    call bytea,
    effect bytea,
    due bigint
);
CREATE INDEX effects_unknown ON effects (call) WHERE succeeded IS NULL;
CREATE INDEX effects_due ON effects (effect, due) WHERE succeeded IS NULL;
CREATE INDEX effects_costly ON effects (case_id, at)
    WHERE case_id IS NOT NULL AND (harmful OR succeeded IS NULL);
CREATE TABLE effect_parts (part bytea NOT NULL, sequence bigint NOT NULL, PRIMARY KEY (part, sequence));
CREATE INDEX effect_parts_of ON effect_parts (sequence);

CREATE TABLE consumed (sequence bigint PRIMARY KEY);

CREATE TABLE refusals (
    action bytea NOT NULL,
    verifier text COLLATE "C" NOT NULL,
    expires bigint NOT NULL,
    heard text NOT NULL,
    PRIMARY KEY (action, verifier)
);
CREATE INDEX refusals_due ON refusals (expires);

CREATE TABLE refused_calls (
    budget bytea NOT NULL,
    call bytea NOT NULL,
    at bigint NOT NULL,
    PRIMARY KEY (budget, call)
);
CREATE INDEX refused_calls_due ON refused_calls (at);
CREATE INDEX refused_calls_of ON refused_calls (budget, at);

CREATE TABLE passes (
    id bytea PRIMARY KEY,
    expires bigint NOT NULL,
    terms text NOT NULL,
    spent boolean NOT NULL DEFAULT false
);
CREATE INDEX passes_due ON passes (expires);

CREATE TABLE credentials (
    hash bytea PRIMARY KEY,
    name text COLLATE "C" NOT NULL,
    expires bigint NOT NULL,
    credential text NOT NULL
);

CREATE TABLE manifests (
    digest bytea PRIMARY KEY,
    at bigint NOT NULL,
    manifest text NOT NULL,
    rowid bigint GENERATED ALWAYS AS IDENTITY
);

CREATE TABLE definitions (
    actor text NOT NULL,
    tool text NOT NULL,
    digest bytea NOT NULL,
    PRIMARY KEY (actor, tool)
);

CREATE TABLE inputs (
    name bytea PRIMARY KEY,
    expires bigint NOT NULL,
    input text NOT NULL,
    rowid bigint GENERATED ALWAYS AS IDENTITY
);
CREATE INDEX inputs_due ON inputs (expires);
