-- What several machines need, and a restore.

ALTER TABLE workers ADD COLUMN grace INTEGER NOT NULL DEFAULT 250;   -- how long it may stay suspected
ALTER TABLE runs ADD COLUMN parked INTEGER NOT NULL DEFAULT 0;       -- restored, and not yet released
ALTER TABLE staging ADD COLUMN home TEXT NOT NULL DEFAULT '';        -- where the files are, if it matters

-- A pending step that is due only for a worker which has this.
ALTER TABLE steps ADD COLUMN need BLOB;
CREATE INDEX steps_by_need ON steps (need, status, due) WHERE need IS NOT NULL;
CREATE TABLE needs (digest BLOB PRIMARY KEY, list TEXT NOT NULL) STRICT;

-- The one home whose copy of a run's workspace is in use. `epoch` changes when that is another.
CREATE TABLE workspaces (
    run     INTEGER PRIMARY KEY,
    epoch   INTEGER NOT NULL,
    used    INTEGER NOT NULL,   -- steady
    home    TEXT NOT NULL
) STRICT;

CREATE TABLE workspace_files (
    run    INTEGER NOT NULL,
    parent BLOB NOT NULL,       -- the digest of its directory's path, which may be too long for an index
    leaf   TEXT NOT NULL,
    node   TEXT NOT NULL,
    PRIMARY KEY (run, parent, leaf)
) STRICT;
