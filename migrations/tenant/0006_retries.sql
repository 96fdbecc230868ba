CREATE TABLE `retries` (
	`name` text PRIMARY KEY NOT NULL,
	`expires_at_ms` integer NOT NULL,
	`sealed` blob NOT NULL
) WITHOUT ROWID;
