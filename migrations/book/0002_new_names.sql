CREATE TABLE `new_names` (
	`number` integer PRIMARY KEY NOT NULL,
	`pairs` text NOT NULL
);
