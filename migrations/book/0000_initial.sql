CREATE TABLE `accounts` (
	`number` integer PRIMARY KEY NOT NULL,
	`id` text NOT NULL,
	`version` text NOT NULL,
	`note_count` integer NOT NULL,
	`record` text NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `accounts_id_unique` ON `accounts` (`id`);--> statement-breakpoint
CREATE TABLE `names` (
	`key` text NOT NULL,
	`id` text NOT NULL,
	PRIMARY KEY(`key`, `id`)
) WITHOUT ROWID;
--> statement-breakpoint
CREATE TABLE `notes` (
	`id` text PRIMARY KEY NOT NULL,
	`account` text NOT NULL,
	`activity` text NOT NULL
) WITHOUT ROWID;
--> statement-breakpoint
CREATE INDEX `notes_of_account` ON `notes` (`account`);--> statement-breakpoint
CREATE TABLE `staged` (
	`number` integer PRIMARY KEY NOT NULL,
	`growth` integer NOT NULL,
	`first_id` text,
	`last_id` text,
	`batch` text NOT NULL
);
