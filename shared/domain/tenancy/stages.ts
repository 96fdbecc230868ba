export const STAGES = [
  "preflight_passed",
  "org_registered",
  "data_initialization_settled",
  "member_minted",
  "member_confined",
  "staged",
  "smoke_passed",
] as const;
export type Stage = (typeof STAGES)[number];

export const DEPARTURE = [
  "admission_stopped",
  "entries_settled",
  "exported",
  "members_deleted",
  "objects_erased",
  "removed",
] as const;
export type DepartureStage = (typeof DEPARTURE)[number];
