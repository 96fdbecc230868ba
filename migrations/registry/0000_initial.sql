CREATE TABLE `channels` (
	`name` text PRIMARY KEY NOT NULL,
	`fingerprint` text NOT NULL,
	`sealed` blob NOT NULL
) WITHOUT ROWID;
--> statement-breakpoint
CREATE TABLE `invitations` (
	`fingerprint` text PRIMARY KEY NOT NULL,
	`tenant` text NOT NULL,
	`expires_at_ms` integer NOT NULL
) WITHOUT ROWID;
--> statement-breakpoint
CREATE TABLE `moves` (
	`name` text PRIMARY KEY NOT NULL,
	`origin` text NOT NULL
) WITHOUT ROWID;
--> statement-breakpoint
CREATE TABLE `rooms` (
	`name` text PRIMARY KEY NOT NULL,
	`tenant` text,
	`joined` integer NOT NULL,
	`releasing` text,
	`former` text,
	`released_at_ms` integer
) WITHOUT ROWID;
--> statement-breakpoint
CREATE INDEX `rooms_of_tenant` ON `rooms` (`tenant`);--> statement-breakpoint
CREATE INDEX `rooms_being_released` ON `rooms` (`releasing`);--> statement-breakpoint
CREATE TABLE `services` (
	`fingerprint` text PRIMARY KEY NOT NULL,
	`sealed` blob NOT NULL
) WITHOUT ROWID;
--> statement-breakpoint
CREATE TABLE `tenants` (
	`id` integer PRIMARY KEY NOT NULL,
	`name` text NOT NULL,
	`fingerprint` text NOT NULL,
	`service` text,
	`version` integer NOT NULL,
	`held_version` integer NOT NULL,
	`awaits_activation` integer NOT NULL,
	`verified_identity` text,
	`sealed` blob NOT NULL
);
--> statement-breakpoint
CREATE UNIQUE INDEX `tenants_name_unique` ON `tenants` (`name`);