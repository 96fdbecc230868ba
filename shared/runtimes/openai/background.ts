// OpenAI's background mode: a response goes on without its connection, and can be read or cancelled by its id.
// With `store` off, OpenAI deletes it after about ten minutes.

import * as z from "zod";
import type { RunResult } from "../../domain/chat/run.ts";
import type { HttpReply } from "../../platform/http.ts";
import type { Resumer } from "../model-api/resume.ts";
import { responseObject } from "../responses-format.ts";
import type { StreamReader } from "../runtime.ts";

const naming = z.object({ response: responseObject.pick({ id: true }) });
const ended = z.object({ status: z.enum(["completed", "incomplete", "failed", "cancelled"]) });

export const background: Resumer = {
  idIn: (event) => naming.safeParse(event).data?.response.id,
  detach: (body) => ({ body: `{"background":true,${body.slice(1)}` }),
  refusesDetached: (text) => /background|\bstore\b|data.retention/i.test(text),

  async poll(ask, id, reader) {
    const reply = await ask("GET", `/responses/${id}`);
    if (reply?.status === 404) return { kind: "gone" };
    const result = endingIn(reply, reader);
    return result ? { kind: "ended", result } : { kind: "pending", reply };
  },

  async cancel(ask, id, reader) {
    const cancelled = await ask("POST", `/responses/${id}/cancel`);
    // One that has ended cannot be cancelled, and has its usage.
    const reply = cancelled?.status === 400 ? await ask("GET", `/responses/${id}`) : cancelled;
    if (reply?.status !== 200 && reply?.status !== 404) return null;
    const result = endingIn(reply, reader);
    return { usage: result && "usage" in result ? result.usage : null };
  },
};

/** The object is the one that a stream's last event holds. */
function endingIn(reply: HttpReply | null, reader: StreamReader): RunResult | null {
  const status = reply?.status === 200 && ended.safeParse(reply.json).data?.status;
  if (!status) return null;
  reader.read({ type: `response.${status === "cancelled" ? "failed" : status}`, response: reply.json });
  return reader.result() ?? { kind: "failed", cause: "run-failed", usage: null };
}
