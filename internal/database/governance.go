package database

// governance is the part of the first schema for repositories, environments and people.
const governance = `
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
CREATE TABLE sessions (hash TEXT PRIMARY KEY, person TEXT NOT NULL, expires BIGINT NOT NULL, data BYTEA NOT NULL)`
