-- From version 1 to version 2. A new state takes both steps.

-- The file, outside the state's folder, that says how far the trace has got.
ALTER TABLE gate ADD COLUMN witness TEXT NOT NULL DEFAULT '';
-- The latest time at which anything was written or removed.
ALTER TABLE gate ADD COLUMN time INTEGER NOT NULL DEFAULT 0;
-- Whether a leap of the clock is waiting for an operator, and how often one has set the clock.
ALTER TABLE gate ADD COLUMN leapt INTEGER NOT NULL DEFAULT 0;
ALTER TABLE gate ADD COLUMN clock_settings INTEGER NOT NULL DEFAULT 0;
-- When the windows were last found to have lost amounts.
ALTER TABLE gate ADD COLUMN forgot_at INTEGER;
-- Version 1 did not spend passes, so any that was signed by its last entry may have been used.
ALTER TABLE gate ADD COLUMN passes_after INTEGER;
UPDATE gate SET passes_after = (SELECT at FROM trace ORDER BY sequence DESC LIMIT 1);
-- No task that has been removed had a higher number.
ALTER TABLE gate ADD COLUMN last_task INTEGER NOT NULL DEFAULT 0;
UPDATE gate SET last_task = coalesce((SELECT seq FROM sqlite_sequence WHERE name = 'tasks'), 0);
-- The same tables, with no counter for each commit to write.
CREATE TABLE new_tasks (
    number INTEGER PRIMARY KEY,
    actor TEXT NOT NULL,
    deadline INTEGER NOT NULL,
    task TEXT NOT NULL
) STRICT;
CREATE TABLE new_pending (
    action BLOB PRIMARY KEY,
    task INTEGER NOT NULL REFERENCES new_tasks ON DELETE CASCADE
) STRICT, WITHOUT ROWID;
INSERT INTO new_tasks SELECT * FROM tasks;
INSERT INTO new_pending SELECT * FROM pending;
DROP TABLE pending;
DROP TABLE tasks;
ALTER TABLE new_tasks RENAME TO tasks;
ALTER TABLE new_pending RENAME TO pending;
CREATE INDEX tasks_due ON tasks (deadline);
CREATE INDEX pending_tasks ON pending (task);
-- Why no gate may use this state until it is restored.
ALTER TABLE gate ADD COLUMN shut TEXT;
-- It rises each time a restore starts over. Witnesses and anchors of before then bind no more.
ALTER TABLE gate ADD COLUMN epoch INTEGER NOT NULL DEFAULT 0;

-- An older effect is known only by its exact digest.
ALTER TABLE effects ADD COLUMN call BLOB;
ALTER TABLE effects ADD COLUMN effect BLOB;
-- From when an unknown outcome blocks every action that does the same.
ALTER TABLE effects ADD COLUMN due INTEGER;
UPDATE effects SET call = action WHERE succeeded IS NULL;
DROP INDEX effects_unknown;
CREATE INDEX effects_unknown ON effects (call) WHERE succeeded IS NULL;
CREATE INDEX effects_due ON effects (effect, due) WHERE succeeded IS NULL;
-- Each single thing that an effect of several does, while its outcome is unknown.
CREATE TABLE effect_parts (
    part BLOB NOT NULL,
    sequence INTEGER NOT NULL,
    PRIMARY KEY (part, sequence)
) STRICT, WITHOUT ROWID;
CREATE INDEX effect_parts_of ON effect_parts (sequence);

-- One action can add to several windows.
ALTER TABLE window_items RENAME TO old_window_items;
CREATE TABLE window_items (
    expires INTEGER NOT NULL,
    sequence INTEGER NOT NULL,
    name BLOB NOT NULL,
    amount BLOB NOT NULL,
    PRIMARY KEY (expires, sequence, name)
) STRICT, WITHOUT ROWID;
INSERT INTO window_items SELECT * FROM old_window_items;
DROP TABLE old_window_items;

-- An older review names no principal, so no answer to it could count. Proposing again reopens it.
DELETE FROM reviews;

-- What each ticket asked, kept past its review so that it can still be rejected.
CREATE TABLE questions (
    ticket TEXT PRIMARY KEY,
    context BLOB NOT NULL,
    expires INTEGER NOT NULL,
    question TEXT NOT NULL
) STRICT;
CREATE INDEX questions_due ON questions (expires);
ALTER TABLE reviews ADD COLUMN effect BLOB;

-- Signed passes, until they expire: what each is bound to, and whether it is spent.
CREATE TABLE passes (
    id BLOB PRIMARY KEY,
    expires INTEGER NOT NULL,
    terms TEXT NOT NULL,
    spent INTEGER NOT NULL DEFAULT 0
) STRICT, WITHOUT ROWID;
CREATE INDEX passes_due ON passes (expires);

-- The calls that count against each refusal budget.
CREATE TABLE refused_calls (
    budget BLOB NOT NULL,
    call BLOB NOT NULL,
    at INTEGER NOT NULL,
    PRIMARY KEY (budget, call)
) STRICT, WITHOUT ROWID;
CREATE INDEX refused_calls_due ON refused_calls (at);
CREATE INDEX refused_calls_of ON refused_calls (budget, at);

CREATE TABLE manifests (digest BLOB PRIMARY KEY, at INTEGER NOT NULL, manifest TEXT NOT NULL) STRICT;

-- What each tool is held to while the rules give it no `definition`.
CREATE TABLE definitions (
    actor TEXT NOT NULL,
    tool TEXT NOT NULL,
    digest BLOB NOT NULL,
    PRIMARY KEY (actor, tool)
) STRICT, WITHOUT ROWID;

-- What verifiers judged, as it was, for the tools whose rules have `keep_inputs`.
CREATE TABLE inputs (name BLOB PRIMARY KEY, expires INTEGER NOT NULL, input TEXT NOT NULL) STRICT;
CREATE INDEX inputs_due ON inputs (expires);
