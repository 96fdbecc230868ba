import * as z from "zod";
import { backedUpObject, dumpHead, dumpPage } from "../protocol/backup.ts";
import { type ApiRoute, nothing } from "./route.ts";

const progress = z.object({ whole: z.boolean() });

export const BACKUP_ROUTES = {
  dump: {
    method: "POST",
    path: "/dumps/:kind/:name",
    summary: "The next page of one object's snapshot. The kind is registry, tenant or book",
    access: "admin",
    query: z.strictObject({ after: z.string().optional() }),
    reply: z.object({ page: z.string().describe("JSON"), next: z.string().nullable() }),
    audit: "itself",
  },
  checkDumps: {
    method: "POST",
    path: "/restores/checks",
    summary: "Whether this gateway could open these snapshots",
    access: "admin",
    body: z.array(backedUpObject.extend({ head: dumpHead })),
    reply: nothing,
    audit: "itself",
  },
  restorePage: {
    method: "PUT",
    path: "/restores/:backup/:kind/:name/pages/:number",
    summary: "Load a page of a snapshot into an empty gateway",
    access: "admin",
    body: dumpPage,
    reply: progress,
    audit: "itself",
  },
  finishRestore: {
    method: "POST",
    path: "/restores/:backup/:kind/:name/finish",
    summary: "Make the object whole. Repeat it until it says so",
    access: "admin",
    body: z.strictObject({ pages: z.int().nonnegative() }),
    reply: progress,
    audit: "itself",
  },
} as const satisfies Record<string, ApiRoute>;
