import { ROUTES } from "../../shared/api/routes.ts";
import { accessHandlers } from "./access.ts";
import { approvalHandlers } from "./approvals.ts";
import { backupHandlers } from "./backup.ts";
import { billingHandlers } from "./billing.ts";
import { doctorHandlers } from "./doctor.ts";
import { documentsHandlers } from "./documents.ts";
import { historyHandlers } from "./history.ts";
import { journalHandlers } from "./journal.ts";
import { lifecycleHandlers } from "./lifecycle.ts";
import { liveHandlers } from "./live.ts";
import { metricsHandlers } from "./metrics.ts";
import { recordsHandlers } from "./records.ts";
import { secretHandlers } from "./secrets.ts";
import { serve } from "./serving.ts";
import { uploadHandlers } from "./uploads.ts";

export const admin = serve(ROUTES, {
  ...accessHandlers,
  ...backupHandlers,
  ...billingHandlers,
  ...doctorHandlers,
  ...documentsHandlers,
  ...historyHandlers,
  ...journalHandlers,
  ...approvalHandlers,
  ...lifecycleHandlers,
  ...liveHandlers,
  ...metricsHandlers,
  ...recordsHandlers,
  ...secretHandlers,
  ...uploadHandlers,
});
