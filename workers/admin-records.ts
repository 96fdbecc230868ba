import { type Context, Hono } from "hono";
import * as z from "zod";
import type { Env } from "../durable-objects/env.ts";
import { KIB } from "../shared/domain/limits.ts";
import { byteLength } from "../shared/domain/text.ts";
import { problem } from "../shared/problem.ts";
import { recordId } from "../shared/records/format.ts";
import { type Columns, importBatch, importEnd } from "../shared/records/importing.ts";
import { bookObject, registry } from "./objects.ts";
import { bodyOf } from "./requests.ts";

/** A batch is staged as one row. */
const MAX_BATCH_BYTES = 1536 * KIB;

const batchNumber = z.coerce.number().int().nonnegative();
const removal = z.strictObject({ ids: z.array(recordId).min(1).max(1000) });

const tenantOf = (c: Context) => c.req.param("tenant") ?? "";
const book = (c: Context) => bookObject(c.env, tenantOf(c));

/** Mounted under a tenant. */
export const adminRecords = new Hono<{ Bindings: Env; Variables: { columns: Columns } }>()
  .use(async (c, next) => {
    const records = await registry(c.env).recordsOf(tenantOf(c));
    if (records?.store !== "builtin") {
      return problem(
        409,
        'The tenant has no built-in book. Give its tenant.toml [records] with store = "builtin", and apply.',
      );
    }
    c.set("columns", { id_column: records.id_column, name_column: records.name_column, ignore: records.ignore });
    return next();
  })
  .get("/", async (c) => c.json({ ...(await book(c).summary()), columns: c.get("columns") }))
  .get("/accounts", async (c) => c.json(await book(c).list(c.req.query("after") ?? "")))
  .get("/export", async (c) => Response.json(await book(c).export(c.req.query("after") ?? "")))
  .post("/removals", async (c) => {
    const unknown = await book(c).remove((await bodyOf(c, removal)).ids);
    if ("refusal" in unknown) return problem(409, unknown.refusal);
    if (unknown.length > 0)
      return problem(
        404,
        `The book has no account ${unknown.map((id) => JSON.stringify(id)).join(", ")}. Nothing was removed.`,
      );
    return c.json(await book(c).summary());
  })
  .post("/imports", async (c) => {
    const begun = await book(c).beginImport();
    return "refusal" in begun ? problem(409, begun.refusal) : c.json(begun, 201);
  })
  .post("/imports/advance", async (c) => c.json(await book(c).advanceImport()))
  .put("/imports/:id/batches/:number", async (c) => {
    const batch = JSON.stringify(await bodyOf(c, importBatch));
    if (byteLength(batch) > MAX_BATCH_BYTES) return problem(413, "A batch may hold 1.5 MiB.");
    const refusal = await book(c).stage(c.req.param("id"), batchNumber.parse(c.req.param("number")), batch);
    return refusal ? problem(409, refusal) : c.json({});
  })
  .post("/imports/:id/commit", async (c) => {
    const committed = await book(c).commitImport(c.req.param("id"), await bodyOf(c, importEnd));
    return "refusal" in committed ? problem(409, committed.refusal) : c.json(committed);
  });
