-- Nothing changes here. Entries, payloads and threads have a new form, which store/upgrade.ts gives them as they are
-- read. This step makes an earlier release refuse a backup that it could not read.
SELECT 1;
