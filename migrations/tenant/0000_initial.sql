CREATE TABLE `acts` (
	`key` text PRIMARY KEY NOT NULL,
	`entry` integer NOT NULL,
	`fingerprint` text NOT NULL
) WITHOUT ROWID;
--> statement-breakpoint
CREATE TABLE `alarms` (
	`cause` text NOT NULL,
	`subject` text NOT NULL,
	`count` integer NOT NULL,
	`last_at_ms` integer NOT NULL,
	PRIMARY KEY(`cause`, `subject`)
) WITHOUT ROWID;
--> statement-breakpoint
CREATE TABLE `closed_rooms` (
	`room` text PRIMARY KEY NOT NULL
) WITHOUT ROWID;
--> statement-breakpoint
CREATE TABLE `entries` (
	`id` integer PRIMARY KEY NOT NULL,
	`lane` text NOT NULL,
	`outcome` text,
	`due_at_ms` integer,
	`state` text NOT NULL
);
--> statement-breakpoint
CREATE INDEX `open_entries` ON `entries` (`lane`) WHERE outcome IS NULL;--> statement-breakpoint
CREATE INDEX `parked_entries` ON `entries` (`id`) WHERE outcome = 'needs-operator';--> statement-breakpoint
CREATE TABLE `gatherings` (
	`name` text PRIMARY KEY NOT NULL,
	`expires_at_ms` integer NOT NULL,
	`sealed` blob NOT NULL
) WITHOUT ROWID;
--> statement-breakpoint
CREATE TABLE `job_logs` (
	`name` text PRIMARY KEY NOT NULL,
	`expires_at_ms` integer NOT NULL,
	`sealed` blob NOT NULL
) WITHOUT ROWID;
--> statement-breakpoint
CREATE TABLE `job_requests` (
	`name` text PRIMARY KEY NOT NULL,
	`expires_at_ms` integer NOT NULL,
	`sealed` blob NOT NULL
) WITHOUT ROWID;
--> statement-breakpoint
CREATE TABLE `mailbox` (
	`name` text PRIMARY KEY NOT NULL,
	`expires_at_ms` integer NOT NULL,
	`sealed` blob NOT NULL
) WITHOUT ROWID;
--> statement-breakpoint
CREATE TABLE `proposals` (
	`name` text PRIMARY KEY NOT NULL,
	`expires_at_ms` integer NOT NULL,
	`sealed` blob NOT NULL
) WITHOUT ROWID;
--> statement-breakpoint
CREATE TABLE `speakers` (
	`speaker` text NOT NULL,
	`day` integer NOT NULL,
	`count` integer NOT NULL,
	PRIMARY KEY(`speaker`, `day`)
) WITHOUT ROWID;
--> statement-breakpoint
CREATE TABLE `spool` (
	`id` integer PRIMARY KEY NOT NULL,
	`sealed` blob NOT NULL
);
--> statement-breakpoint
CREATE TABLE `threads` (
	`name` text PRIMARY KEY NOT NULL,
	`expires_at_ms` integer NOT NULL,
	`sealed` blob NOT NULL
) WITHOUT ROWID;
--> statement-breakpoint
CREATE TABLE `usage` (
	`day` integer PRIMARY KEY NOT NULL,
	`turns` integer NOT NULL,
	`jobs` integer NOT NULL,
	`tokens` integer NOT NULL,
	`micro_usd` integer NOT NULL,
	`reserved_tokens` integer NOT NULL,
	`reserved_micro_usd` integer NOT NULL,
	`unmetered_turns` integer NOT NULL,
	`unmetered_tokens` integer NOT NULL,
	`unmetered_micro_usd` integer NOT NULL
);
