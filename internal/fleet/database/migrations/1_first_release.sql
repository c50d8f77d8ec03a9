CREATE TABLE settings (name TEXT PRIMARY KEY, value BYTEA NOT NULL);
CREATE TABLE pools (name TEXT PRIMARY KEY, data BYTEA NOT NULL);
CREATE TABLE projects (name TEXT PRIMARY KEY, data BYTEA NOT NULL);
CREATE TABLE tokens (id TEXT PRIMARY KEY, hash TEXT NOT NULL UNIQUE, data BYTEA NOT NULL);
CREATE TABLE variables (
	project TEXT NOT NULL, environment TEXT NOT NULL, name TEXT NOT NULL, secret BOOLEAN NOT NULL, trusted_only BOOLEAN NOT NULL, value BYTEA NOT NULL,
	PRIMARY KEY (project, environment, secret, name));
CREATE TABLE audit (id SERIAL_KEY, time BIGINT NOT NULL, actor TEXT NOT NULL, action TEXT NOT NULL, target TEXT NOT NULL);
CREATE INDEX audit_time ON audit (time);

CREATE TABLE agents (
	id TEXT PRIMARY KEY, name TEXT NOT NULL, pool TEXT NOT NULL, ephemeral BOOLEAN NOT NULL, key_id TEXT NOT NULL UNIQUE, public_key TEXT NOT NULL,
	state TEXT NOT NULL, hash TEXT NOT NULL UNIQUE, expires BIGINT NOT NULL, next_hash TEXT NOT NULL DEFAULT '', next_expires BIGINT NOT NULL DEFAULT 0,
	profile BYTEA, seen BIGINT NOT NULL, gone TEXT NOT NULL);
CREATE INDEX agents_next_hash ON agents (next_hash);
CREATE INDEX agents_listed ON agents (pool, name, id) WHERE state <> 'retired';

CREATE TABLE runs (
	id TEXT PRIMARY KEY, project TEXT NOT NULL, nonce TEXT NOT NULL, ref BIGINT NOT NULL, event BIGINT NOT NULL, data BYTEA NOT NULL, finished BIGINT NOT NULL DEFAULT 0,
	held BOOLEAN NOT NULL DEFAULT FALSE, series TEXT NOT NULL DEFAULT '',
	submission BYTEA NOT NULL, secrets BYTEA, images BYTEA, canceled BOOLEAN NOT NULL DEFAULT FALSE,
	fence BIGINT NOT NULL DEFAULT 0, lease BIGINT NOT NULL DEFAULT 0, events BIGINT NOT NULL DEFAULT 0, UNIQUE (project, nonce));
CREATE INDEX runs_project ON runs (project, id);
CREATE INDEX runs_finished ON runs (finished, project);
CREATE INDEX runs_open ON runs (id) WHERE finished = 0;
CREATE TABLE listings (facet BIGINT NOT NULL, run TEXT NOT NULL, PRIMARY KEY (facet, run)) ONLY_KEY;
CREATE TABLE tallies (project TEXT NOT NULL, day BIGINT NOT NULL, jobs BIGINT NOT NULL, cached BIGINT NOT NULL, saved BIGINT NOT NULL, PRIMARY KEY (project, day));
CREATE TABLE events (
	run TEXT NOT NULL, seq BIGINT NOT NULL, job TEXT, feeds BIGINT NOT NULL, bytes BIGINT NOT NULL, midline BOOLEAN NOT NULL, marks BYTEA, data BYTEA NOT NULL,
	PRIMARY KEY (run, seq));
CREATE INDEX events_output ON events (run, job, feeds, bytes, seq) WHERE job IS NOT NULL;
CREATE INDEX events_marks ON events (run, job, seq) WHERE marks IS NOT NULL;
CREATE TABLE jobs (
	run TEXT NOT NULL, name TEXT NOT NULL, queued BIGINT NOT NULL, claimed BIGINT NOT NULL, ended BIGINT NOT NULL, agent TEXT NOT NULL, fence BIGINT NOT NULL,
	counted BIGINT NOT NULL, cached BIGINT NOT NULL, saved BIGINT NOT NULL, data BYTEA NOT NULL, PRIMARY KEY (run, name));

CREATE TABLE queue (
	id TEXT PRIMARY KEY, run TEXT NOT NULL, name TEXT NOT NULL, project TEXT NOT NULL, scope TEXT NOT NULL, needs TEXT NOT NULL, grp TEXT NOT NULL,
	turn TEXT NOT NULL, warm TEXT NOT NULL, effects BOOLEAN NOT NULL, afresh BOOLEAN NOT NULL, steps BIGINT NOT NULL, queued BIGINT NOT NULL, state TEXT NOT NULL,
	fence BIGINT NOT NULL DEFAULT 0, agent TEXT NOT NULL DEFAULT '', hash TEXT NOT NULL DEFAULT '', lease BIGINT NOT NULL DEFAULT 0,
	began BOOLEAN NOT NULL DEFAULT FALSE, batches BIGINT NOT NULL DEFAULT 0, canceled BOOLEAN NOT NULL DEFAULT FALSE,
	claimed BIGINT NOT NULL DEFAULT 0, printed BYTEA, UNIQUE (run, name));
CREATE INDEX queue_state ON queue (state, run);
CREATE INDEX queue_hash ON queue (hash);
CREATE UNIQUE INDEX queue_group ON queue (project, scope, grp) WHERE state = 'leased' AND grp <> '';
CREATE TABLE tasks (id TEXT PRIMARY KEY, task BYTEA NOT NULL, secrets BYTEA, completion BYTEA);
CREATE TABLE grants (task TEXT NOT NULL, digest TEXT NOT NULL, PRIMARY KEY (task, digest));
CREATE TABLE turns (project TEXT NOT NULL, scope TEXT NOT NULL, grp TEXT NOT NULL, run TEXT NOT NULL, PRIMARY KEY (project, scope, grp));
CREATE TABLE placements (project TEXT NOT NULL, scope TEXT NOT NULL, name TEXT NOT NULL, agent TEXT NOT NULL, PRIMARY KEY (project, scope, name));
CREATE TABLE revocations (step TEXT PRIMARY KEY, time BIGINT NOT NULL);

CREATE TABLE blobs (project TEXT NOT NULL, digest TEXT NOT NULL, size BIGINT NOT NULL, used BIGINT NOT NULL, PRIMARY KEY (project, digest));
CREATE INDEX blobs_used ON blobs (used);
CREATE TABLE entries (project TEXT NOT NULL, name TEXT NOT NULL, data BYTEA NOT NULL, used BIGINT NOT NULL, PRIMARY KEY (project, name));
CREATE INDEX entries_used ON entries (used);

CREATE TABLE repositories (
	project TEXT PRIMARY KEY, hook TEXT NOT NULL UNIQUE, data BYTEA NOT NULL, secrets BYTEA NOT NULL, trouble TEXT NOT NULL, refs BYTEA, due BIGINT NOT NULL);
CREATE TABLE schedules (project TEXT NOT NULL, name TEXT NOT NULL, cron TEXT NOT NULL, due BIGINT NOT NULL, PRIMARY KEY (project, name));
CREATE TABLE triggers (
	project TEXT NOT NULL, id TEXT NOT NULL, received BIGINT NOT NULL, due BIGINT NOT NULL, attempts BIGINT NOT NULL, data BYTEA NOT NULL, PRIMARY KEY (project, id));
CREATE INDEX triggers_open ON triggers (project, received) WHERE due > 0;
CREATE TABLE statuses (
	project TEXT NOT NULL, place TEXT NOT NULL, run TEXT NOT NULL, ref TEXT NOT NULL, standing BIGINT NOT NULL,
	version BIGINT NOT NULL, written BIGINT NOT NULL, sent BOOLEAN NOT NULL, refused BOOLEAN NOT NULL, data BYTEA NOT NULL,
	PRIMARY KEY (project, place));
CREATE INDEX statuses_unsent ON statuses (project, written) WHERE NOT sent;
CREATE TABLE couriers (project TEXT PRIMARY KEY, due BIGINT NOT NULL, failures BIGINT NOT NULL);

CREATE TABLE environments (project TEXT NOT NULL, name TEXT NOT NULL, data BYTEA NOT NULL, PRIMARY KEY (project, name));
CREATE TABLE deployments (
	id TEXT PRIMARY KEY, project TEXT NOT NULL, environment TEXT NOT NULL, run TEXT NOT NULL, job TEXT NOT NULL, status TEXT NOT NULL, finished BIGINT NOT NULL,
	kept BOOLEAN NOT NULL, acted BOOLEAN NOT NULL, data BYTEA NOT NULL, UNIQUE (run, job));
CREATE INDEX deployments_project ON deployments (project, id);
CREATE INDEX deployments_environment ON deployments (project, environment, id);
CREATE INDEX deployments_waiting ON deployments (project, environment, run) WHERE status = 'waiting';
CREATE INDEX deployments_acted ON deployments (project, environment, finished, id) WHERE acted;
CREATE INDEX deployments_kept ON deployments (run) WHERE kept;
CREATE TABLE cargo (project TEXT NOT NULL, digest TEXT NOT NULL, deployment TEXT NOT NULL, PRIMARY KEY (project, digest, deployment));

CREATE TABLE roles (person TEXT NOT NULL, project TEXT NOT NULL, role TEXT NOT NULL, PRIMARY KEY (person, project));
CREATE TABLE people (name TEXT PRIMARY KEY, subject TEXT NOT NULL);
CREATE TABLE sessions (hash TEXT PRIMARY KEY, person TEXT NOT NULL, expires BIGINT NOT NULL, data BYTEA NOT NULL);
