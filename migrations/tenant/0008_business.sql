ALTER TABLE `repository_usage` RENAME TO `shares`;--> statement-breakpoint
ALTER TABLE `shares` RENAME COLUMN `repository` TO `share`;--> statement-breakpoint
ALTER TABLE `shares` RENAME COLUMN `jobs` TO `count`;--> statement-breakpoint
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
ALTER TABLE `usage` ADD `drawn_micro_usd` integer DEFAULT 0 NOT NULL;--> statement-breakpoint
ALTER TABLE `entries` ADD `payload` blob;--> statement-breakpoint
ALTER TABLE `usage` ADD `speaker_counts` text DEFAULT '{}' NOT NULL;--> statement-breakpoint
UPDATE `speakers` SET `count` = `count` - held.held_count
FROM (
	SELECT state ->> '$.speaker' AS held_speaker, state ->> '$.bill.day' AS held_day,
		sum((state ->> '$.bill.spend.turns') + (state ->> '$.bill.spend.jobs')) AS held_count
	FROM `entries` WHERE outcome IS NULL AND state ->> '$.bill.state' = 'reserved' GROUP BY 1, 2
) AS held WHERE `speaker` = held.held_speaker AND `day` = held.held_day;
