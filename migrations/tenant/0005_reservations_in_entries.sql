UPDATE `usage` SET
	`turns` = `turns` - held.held_turns,
	`jobs` = `jobs` - held.held_jobs,
	`tokens` = `tokens` - `reserved_tokens`,
	`micro_usd` = `micro_usd` - `reserved_micro_usd`,
	`unpriced_tokens` = `unpriced_tokens` - held.held_unpriced
FROM (
	SELECT state ->> '$.bill.day' AS held_day,
		sum(state ->> '$.bill.spend.turns') AS held_turns,
		sum(state ->> '$.bill.spend.jobs') AS held_jobs,
		sum(iif(state ->> '$.bill.priced', 0, state ->> '$.bill.spend.tokens')) AS held_unpriced
	FROM `entries` WHERE outcome IS NULL AND state ->> '$.bill.state' = 'reserved' GROUP BY 1
) AS held WHERE `day` = held.held_day;--> statement-breakpoint
ALTER TABLE `usage` DROP COLUMN `reserved_tokens`;--> statement-breakpoint
ALTER TABLE `usage` DROP COLUMN `reserved_micro_usd`;
