import { type Context, Hono } from "hono";
import * as z from "zod";
import type { Env } from "../durable-objects/env.ts";
import { KIB } from "../shared/domain/limits.ts";
import { flowName } from "../shared/jobs/triggers.ts";
import { problem } from "../shared/problem.ts";
import { tenantObject } from "./objects.ts";
import { bodyOf } from "./requests.ts";

/** The caller's own id for the request, so that sending it again starts nothing more. */
const repeatable = z.strictObject({ request_id: z.string().min(1).max(128) });
const byHand = repeatable.extend({
  repository: z.string(),
  flow: flowName,
  task: z
    .string()
    .regex(/\S/, "Write the task.")
    .max(32 * KIB),
});

const tenant = (c: Context) => tenantObject(c.env, c.req.param("tenant") ?? "");
const jobId = (c: Context) => z.coerce.number().int().positive().parse(c.req.param("id"));
const reply = (result: { entry: number } | { problem: string }) =>
  "problem" in result ? problem(409, result.problem) : Response.json(result);

/** Mounted under a tenant. */
export const adminJobs = new Hono<{ Bindings: Env }>()
  .post("/", async (c) => {
    const { request_id, ...asked } = await bodyOf(c, byHand);
    return reply(await tenant(c).startJob(request_id, asked));
  })
  .get("/:id", async (c) => {
    const job = await tenant(c).job(jobId(c));
    return job ? Response.json(job) : problem(404, "The tenant has no job with that number.");
  })
  .post("/:id/reruns", async (c) => reply(await tenant(c).rerunJob((await bodyOf(c, repeatable)).request_id, jobId(c))))
  .post("/:id/cancellation", async (c) => reply(await tenant(c).cancelJob(jobId(c))));
