CREATE TABLE `credits` (
	`id` integer PRIMARY KEY NOT NULL,
	`reference` text NOT NULL,
	`micro_usd` integer NOT NULL,
	`balance_after_micro_usd` integer NOT NULL,
	`at_ms` integer NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `credits_reference_unique` ON `credits` (`reference`);--> statement-breakpoint
CREATE TABLE `exchanges` (
	`entry` integer PRIMARY KEY NOT NULL,
	`at_ms` integer NOT NULL,
	`speaker` text,
	`sealed` blob NOT NULL
);
--> statement-breakpoint
CREATE TABLE `speaker_names` (
	`name` text PRIMARY KEY NOT NULL,
	`expires_at_ms` integer NOT NULL,
	`sealed` blob NOT NULL
) WITHOUT ROWID;
--> statement-breakpoint
ALTER TABLE `usage` ADD `price_micro_usd` integer DEFAULT 0 NOT NULL;--> statement-breakpoint
ALTER TABLE `usage` ADD `drawn_micro_usd` integer DEFAULT 0 NOT NULL;