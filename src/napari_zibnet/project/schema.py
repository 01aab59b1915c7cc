"""The database schema. Ids are never reused, and every reference is a foreign key."""

FORMAT_VERSION = 3

# A released format's script never changes, because its migration runs it too.
FORMAT_2_TABLES_SQL = """
CREATE TABLE project (
    id INTEGER PRIMARY KEY CHECK (id = 1), sample_rate REAL NOT NULL,
    active_model INTEGER REFERENCES models, live_draft INTEGER NOT NULL DEFAULT 1
);
CREATE TABLE groups (id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL UNIQUE);
CREATE TABLE tracks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, track_group INTEGER NOT NULL REFERENCES groups, name TEXT NOT NULL,
    colour TEXT NOT NULL, definition TEXT NOT NULL, retired INTEGER NOT NULL DEFAULT 0, position INTEGER NOT NULL,
    sensitivity REAL NOT NULL DEFAULT 0, smoothing REAL, role TEXT UNIQUE
);
CREATE TABLE layers (id INTEGER PRIMARY KEY AUTOINCREMENT, kind TEXT NOT NULL, reader TEXT NOT NULL);
CREATE TABLE videos (
    id INTEGER PRIMARY KEY AUTOINCREMENT, uid TEXT NOT NULL UNIQUE, name TEXT NOT NULL,
    fingerprint TEXT NOT NULL UNIQUE, frames INTEGER NOT NULL, samples INTEGER NOT NULL, seconds REAL NOT NULL,
    height INTEGER NOT NULL, width INTEGER NOT NULL
);
CREATE INDEX videos_by_name ON videos (name COLLATE NOCASE);
CREATE TABLE parts (
    video INTEGER NOT NULL REFERENCES videos ON DELETE CASCADE, position INTEGER NOT NULL,
    fingerprint TEXT NOT NULL, size INTEGER, middle TEXT, path BLOB NOT NULL, relative_path BLOB,
    clock BLOB NOT NULL, fps REAL, picture_numbers BLOB, picture_sizes BLOB, PRIMARY KEY (video, position)
);
CREATE INDEX parts_by_fingerprint ON parts (fingerprint);
CREATE TABLE edits (
    id INTEGER PRIMARY KEY AUTOINCREMENT, layer INTEGER NOT NULL REFERENCES layers, annotator TEXT NOT NULL,
    session TEXT NOT NULL, time TEXT NOT NULL, description TEXT NOT NULL, state TEXT NOT NULL, state_time TEXT
);
CREATE INDEX edits_by_state ON edits (state, id);
CREATE TABLE changes (
    edit INTEGER NOT NULL REFERENCES edits ON DELETE CASCADE, layer INTEGER NOT NULL REFERENCES layers,
    video INTEGER NOT NULL REFERENCES videos ON DELETE CASCADE,
    track INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE, start INTEGER NOT NULL, stop INTEGER NOT NULL,
    before BLOB NOT NULL, after BLOB NOT NULL, PRIMARY KEY (edit, layer, video, track)
);
CREATE INDEX changes_by_video ON changes (video);
CREATE TABLE origins (
    id INTEGER PRIMARY KEY AUTOINCREMENT, edit INTEGER NOT NULL REFERENCES edits ON DELETE CASCADE,
    source TEXT NOT NULL, annotator TEXT NOT NULL, note TEXT NOT NULL DEFAULT ''
);
CREATE INDEX origins_by_edit ON origins (edit);
CREATE TABLE labels (
    video INTEGER NOT NULL REFERENCES videos ON DELETE CASCADE, layer INTEGER NOT NULL REFERENCES layers,
    track INTEGER NOT NULL REFERENCES tracks, start INTEGER NOT NULL, stop INTEGER NOT NULL CHECK (stop > start),
    present INTEGER NOT NULL, origin INTEGER NOT NULL REFERENCES origins, PRIMARY KEY (video, layer, track, start)
) WITHOUT ROWID;
CREATE INDEX labels_by_origin ON labels (origin);
CREATE TABLE places (
    id INTEGER PRIMARY KEY AUTOINCREMENT, annotator TEXT NOT NULL,
    video INTEGER NOT NULL REFERENCES videos ON DELETE CASCADE, frame INTEGER NOT NULL,
    track INTEGER REFERENCES tracks ON DELETE SET NULL, view_start REAL, view_stop REAL, UNIQUE (annotator, video)
);
CREATE TABLE models (
    version INTEGER PRIMARY KEY AUTOINCREMENT, uid TEXT NOT NULL, kind TEXT NOT NULL, time TEXT NOT NULL,
    base INTEGER REFERENCES models, tuned_from INTEGER REFERENCES models, report TEXT,
    origins_so_far INTEGER NOT NULL DEFAULT 0
);
CREATE TABLE outputs (
    version INTEGER NOT NULL REFERENCES models, position INTEGER NOT NULL, id TEXT NOT NULL, name TEXT NOT NULL,
    track INTEGER REFERENCES tracks ON DELETE SET NULL, PRIMARY KEY (version, position), UNIQUE (version, track)
);
CREATE TABLE rules (
    version INTEGER NOT NULL REFERENCES models, track INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE,
    reach REAL NOT NULL, high REAL NOT NULL, low REAL NOT NULL, shortest REAL NOT NULL, sure REAL,
    PRIMARY KEY (version, track)
);
CREATE TABLE trained_samples (
    version INTEGER NOT NULL REFERENCES models, video INTEGER NOT NULL REFERENCES videos ON DELETE CASCADE,
    spans BLOB NOT NULL, PRIMARY KEY (version, video)
);
CREATE TABLE trained_labels (
    version INTEGER NOT NULL REFERENCES models, track INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE,
    digest TEXT NOT NULL, PRIMARY KEY (version, track)
);
CREATE TABLE spot_checks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, video INTEGER NOT NULL REFERENCES videos ON DELETE CASCADE,
    layer INTEGER NOT NULL REFERENCES layers, time TEXT NOT NULL, frames BLOB NOT NULL
);
CREATE TABLE checked_drafts (
    spot_check INTEGER NOT NULL REFERENCES spot_checks ON DELETE CASCADE,
    track INTEGER NOT NULL REFERENCES tracks ON DELETE CASCADE, unreviewed_samples INTEGER NOT NULL,
    unreviewed_seconds REAL NOT NULL, states BLOB NOT NULL, PRIMARY KEY (spot_check, track)
);
INSERT INTO groups (kind) VALUES ('tools'), ('out-of-body'), ('phases'), ('unsure');
INSERT INTO layers (id, kind, reader) VALUES (1, 'project', ''), (2, 'first read', '')
"""

FORMAT_3_CHANGES_SQL = """
CREATE TABLE approvals (
    video INTEGER NOT NULL REFERENCES videos ON DELETE CASCADE, start INTEGER NOT NULL,
    stop INTEGER NOT NULL CHECK (stop > start), edit INTEGER NOT NULL REFERENCES edits ON DELETE CASCADE,
    source TEXT NOT NULL, PRIMARY KEY (video, edit, start)
) WITHOUT ROWID;
CREATE INDEX approvals_by_edit ON approvals (edit);
ALTER TABLE videos ADD COLUMN is_name_chosen INTEGER NOT NULL DEFAULT 0;
ALTER TABLE videos ADD COLUMN split TEXT;
ALTER TABLE spot_checks ADD COLUMN model INTEGER REFERENCES models;
ALTER TABLE origins ADD COLUMN is_span_confirmation INTEGER NOT NULL DEFAULT 0;
ALTER TABLE checked_drafts ADD COLUMN all_states BLOB
"""

SCHEMA_SQL = f"{FORMAT_2_TABLES_SQL}; {FORMAT_3_CHANGES_SQL}"

# Executed last, so that migrated tracks keep their ids.
INSERT_FLAGS_TRACK_SQL = """
INSERT INTO tracks (track_group, name, colour, definition, position)
    SELECT id, 'Unsure', '', '', 0 FROM groups WHERE kind = 'unsure'
"""


def split_statements(script: str) -> list[str]:
    """Split `script` for `execute`, because `executescript` would commit the enclosing transaction."""
    return script.split(";")
