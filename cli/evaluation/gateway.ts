// A gateway that lasts for one file of cases. It is the real Worker, on a temporary state and with a key of its own.

import { randomUUID } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import type { EntryView } from "../../shared/api/views.ts";
import { tenantPath } from "../../shared/config/faults.ts";
import { memberRuntimeOf } from "../../shared/config/tenant-config.ts";
import type { CallMade } from "../../shared/domain/chat/tools.ts";
import { MINUTE_MS, SECOND_MS } from "../../shared/domain/util/limits.ts";
import { randomKey } from "../../shared/platform/crypto.ts";
import { applyAndActivate } from "../commands/apply.ts";
import type { Environment } from "../directory/environment.ts";
import type { AdminClient } from "../gateway/client.ts";
import { operatorPass, outlastRateLimit } from "../gateway/operator.ts";
import { startBareGateway } from "../local/gateway.ts";
import { stopRequested } from "../local/stopping.ts";
import { UserError } from "../terminal/errors.ts";
import { warn } from "../terminal/output.ts";
import type { Trial } from "./trial.ts";

const LOOK_MS = 10;
const SETTLING_MS = 10 * SECOND_MS;
/** A person's question would wait for as long as its deadline allows, and so would each of the other cases. */
const LONGEST_HOLD_MS = MINUTE_MS;
const LEAVING_MS = 30 * SECOND_MS;

/** What came of one question. */
export interface Asked {
  /** Null unless it was answered whole. */
  answer: string | null;
  notes: string[];
  calls: CallMade[];
  entry: EntryView;
}

export interface TrialGateway {
  admin: AdminClient;
  /** Once `signal` has aborted, the question is stopped, and what it cost is still given. */
  ask(tenant: string, thread: string, text: string): Promise<Asked>;
}

/** `stop` is aborted by a signal to the process. Nothing of the gateway is left afterwards, however `work` ends. */
export async function withGateway<Result>(
  trial: Trial,
  env: Environment,
  stop: AbortController,
  work: (gateway: TrialGateway) => Promise<Result>,
): Promise<Result> {
  const state = mkdtempSync(join(tmpdir(), "tollgate-eval-"));
  process.once("exit", () => rmSync(state, { recursive: true, force: true, maxRetries: 3 }));
  const secrets = { TOLLGATE_KEY: randomKey(), TOLLGATE_ADMIN_TOKEN: randomKey() };
  // Each failure reaches the report by its entry.
  const { miniflare, admin } = await startBareGateway(secrets, { port: 0, state }, { onLog() {} });
  void stopRequested().then(() => stop.abort("The evaluation was stopped."));
  try {
    const { refusals } = await applyAndActivate(admin, trial, { env, say() {}, unsaid: trial.warnings });
    const told = refusals.join("\n\n");
    if (told)
      throw new UserError(trial.judge ? told.replaceAll(`${tenantPath(trial.judge)}: chat`, "The judge") : told);
    return await work({ admin, ask: (...asked) => ask(admin, stop.signal, ...asked) });
  } finally {
    await deleteMintedMember(admin, trial, env).catch((error) =>
      warn(`An IronClaw account may be left: ${error.message}`),
    );
    await miniflare.dispose();
  }
}

async function ask(
  admin: AdminClient,
  stop: AbortSignal,
  tenant: string,
  thread: string,
  text: string,
): Promise<Asked> {
  const send = async (said: string) => {
    const request_id = randomUUID();
    const { entry } = await admin.call("askInPlayground", { tenant, body: { request_id, thread, text: said } });
    return { request_id, look: () => admin.call("getEntry", { tenant, id: entry }) };
  };
  const { request_id, look } = await send(text);
  const cancel = () => void send("/stop").catch(() => {});
  if (stop.aborted) cancel();
  stop.addEventListener("abort", cancel);
  try {
    let held: EntryView | undefined;
    for (let heldSinceMs = Date.now(); ; ) {
      const { reply } = await admin.call("getPlaygroundReply", { tenant, request_id });
      if (reply) {
        const entry = await settled(look);
        const isWhole = reply.outcome === "answered" && !reply.retry;
        const why = held && !isWhole ? { reason: held.reason, explanation: gaveUpOn(held) } : {};
        return {
          answer: isWhole ? reply.text : null,
          notes: reply.notes,
          calls: reply.calls ?? [],
          entry: { ...entry, ...why },
        };
      }
      const entry = await look();
      // One that waits for budget goes on when the other cases give their reservations back.
      if (entry.reason === null || entry.reason === "over-budget") heldSinceMs = Date.now();
      else if (Date.now() - heldSinceMs >= LONGEST_HOLD_MS) {
        held = entry;
        cancel();
      }
    }
  } finally {
    stop.removeEventListener("abort", cancel);
  }
}

function gaveUpOn({ error }: EntryView): string {
  return `It could not start for a minute${error?.status ? ` (HTTP ${error.status})` : ""}, and was stopped.`;
}

/** Usage can come a moment after the answer. */
async function settled(look: () => Promise<EntryView>): Promise<EntryView> {
  for (const endMs = Date.now() + SETTLING_MS; ; await sleep(LOOK_MS)) {
    const entry = await look();
    if (!entry.open || Date.now() > endMs) return entry;
  }
}

async function deleteMintedMember(admin: AdminClient, { plan, tenant }: Trial, env: Environment): Promise<void> {
  const runtime = plan.tenants.map(memberRuntimeOf).find((each) => each);
  const operator = operatorPass(env, [runtime?.url]);
  if (!operator || runtime?.credential) return;
  const { member } = await admin.call("getLifecycle", { tenant });
  const body = { operator, exported: true, force: false };
  for (const endMs = Date.now() + LEAVING_MS; ; await sleep(SECOND_MS / 10)) {
    const { waiting_for, obstacle } = await outlastRateLimit(
      () => admin.call("deprovision", { tenant, body }),
      (departure) => [departure.obstacle],
    );
    if (!obstacle && waiting_for === null) return;
    if (obstacle || Date.now() > endMs)
      throw new UserError(
        `delete ${member?.user_id ?? `tollgate-${tenant}-…`} at ${operator.url}. ${obstacle?.problem ?? ""}`,
      );
  }
}
