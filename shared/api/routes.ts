import { ACCESS_ROUTES } from "./access-routes.ts";
import { APPROVAL_ROUTES } from "./approval-routes.ts";
import { BACKUP_ROUTES } from "./backup-routes.ts";
import { BILLING_ROUTES } from "./billing-routes.ts";
import { DOCTOR_ROUTES } from "./doctor-routes.ts";
import { DOCUMENTS_ROUTES } from "./documents-routes.ts";
import { HISTORY_ROUTES } from "./history-routes.ts";
import { JOURNAL_ROUTES } from "./journal-routes.ts";
import { LIFECYCLE_ROUTES } from "./lifecycle-routes.ts";
import { LIVE_ROUTES } from "./live-routes.ts";
import { METRICS_ROUTES } from "./metrics-routes.ts";
import { RECORDS_ROUTES } from "./records-routes.ts";
import { SECRET_ROUTES } from "./secret-routes.ts";
import { UPLOAD_ROUTES } from "./upload-routes.ts";

/** The whole admin API. The Worker serves this table, the clients call it, and the OpenAPI document is made from it. */
export const ROUTES = {
  ...ACCESS_ROUTES,
  ...BACKUP_ROUTES,
  ...BILLING_ROUTES,
  ...DOCTOR_ROUTES,
  ...DOCUMENTS_ROUTES,
  ...HISTORY_ROUTES,
  ...JOURNAL_ROUTES,
  ...APPROVAL_ROUTES,
  ...LIFECYCLE_ROUTES,
  ...LIVE_ROUTES,
  ...METRICS_ROUTES,
  ...RECORDS_ROUTES,
  ...SECRET_ROUTES,
  ...UPLOAD_ROUTES,
};
export type Routes = typeof ROUTES;

export type ReadingName = { [Name in keyof Routes]: Routes[Name]["method"] extends "GET" ? Name : never }[keyof Routes];
