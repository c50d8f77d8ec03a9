CREATE TABLE expired_failures (
	project TEXT NOT NULL, ref BIGINT NOT NULL, run TEXT NOT NULL, PRIMARY KEY (project, ref));
