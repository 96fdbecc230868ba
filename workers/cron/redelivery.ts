// Reads each forge's delivery log, and has it send again the webhooks that never arrived.

import type { Env } from "../../durable-objects/env.ts";
import { type ChannelConfig, forgeOf } from "../../shared/channels/index.ts";
import { afterResending, lookBackToMs, missed, type RedeliveryMark } from "../../shared/domain/forge/redelivery.ts";
import type { GatewayCause } from "../../shared/domain/operations/alerts.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import type { DeliveryLog, Forge, ForgeResult, HookOwner } from "../../shared/forges/forge.ts";
import { hookOwnersOf } from "../../shared/forges/kind.ts";
import { log, logError } from "../../shared/platform/log.ts";
import { mapConcurrently, withTimeout } from "../../shared/platform/timing.ts";
import { eachPage, registry, TENANTS_A_PAGE, TENANTS_AT_ONCE } from "../objects.ts";
import { raiseAlert } from "./alerts.ts";

/** The cron trigger starts on no room after this long. Its next run goes on from there. */
const A_RUN_MS = 45 * SECOND_MS;
const A_ROOM_MS = 30 * SECOND_MS;
/** Forges limit how fast they resend. What is left is found again in a minute. */
const RESENDS_A_SWEEP = 200;

/** Asks each forge that keeps a log for what it could not deliver. Gives how many it was asked to send again. */
export async function redeliverMissed(
  env: Env,
  when: "due" | "now",
  beforeResending = async () => {},
): Promise<number> {
  let count = 0;
  const endMs = when === "due" ? Date.now() + A_RUN_MS : Number.POSITIVE_INFINITY;
  const sweep = async (name: string) => {
    const leased = Date.now() < endMs && (await registry(env).leaseRedelivery(name, when));
    if (!leased) return;
    const { channel, mark } = leased;
    const sweeping = new Sweep(channel, when === "due" ? mark : { ...mark, cursor: undefined }, beforeResending);
    await sweeping.run(endMs).catch((error) => logError("redelivery-failed", error, { channel: channel.name }));
    count += sweeping.resent;
    for (const [cause, subject] of sweeping.troubles) await raiseAlert(env, cause, `channels.${channel.name}`, subject);
    await registry(env).markRedelivery(channel.name, sweeping.mark);
  };
  await eachPage(
    (after) => registry(env).redeliverable(after, TENANTS_A_PAGE, when),
    (channels) => mapConcurrently(channels, TENANTS_AT_ONCE, sweep),
    endMs,
  );
  return count;
}

class Sweep {
  mark: RedeliveryMark;
  resent = 0;
  readonly troubles = new Map<GatewayCause, string>();
  readonly #channel: ChannelConfig;
  readonly #beforeResending: () => Promise<void>;
  readonly #read = new Set<string>();

  constructor(channel: ChannelConfig, mark: RedeliveryMark, beforeResending: () => Promise<void>) {
    this.#beforeResending = beforeResending;
    this.#channel = channel;
    this.mark = mark;
  }

  /** `sweptAtMs` moves on only when every log has been dealt with. */
  async run(endMs: number): Promise<void> {
    const { deliveryLog } = forgeOf(this.#channel);
    const { startedAtMs = Date.now(), after, hasGaps: hadGaps = false } = this.mark.cursor ?? {};
    const left = (deliveryLog ? hookOwnersOf(deliveryLog, this.#channel.identity) : [])
      .map(({ room, owner }) => ({ room: room ?? "", owner }))
      .filter(({ room }) => after === undefined || room > after)
      .sort((a, b) => (a.room < b.room ? -1 : 1));
    let hasGaps = hadGaps;
    for (const [index, { room, owner }] of left.entries()) {
      const isDone = await withTimeout(A_ROOM_MS, (signal) =>
        this.#sweep(forgeOf(this.#channel, signal), owner, lookBackToMs(this.mark, startedAtMs)),
      );
      hasGaps ||= !isDone;
      this.mark = { ...this.mark, cursor: { startedAtMs, after: room, hasGaps } };
      // A forge that failed is left alone for a minute. The next run starts past that room, which so blocks no other.
      if (index < left.length - 1 && (!isDone || Date.now() >= endMs)) return;
    }
    this.mark = { ...this.mark, cursor: undefined, sweptAtMs: hasGaps ? this.mark.sweptAtMs : startedAtMs };
  }

  /** A repository's events may come through its owner's hook. */
  async #sweep(forge: Forge, owner: HookOwner, sinceMs: number): Promise<boolean> {
    const { deliveryLog } = forge;
    if (!deliveryLog) return true;
    if (!(await this.#resend(deliveryLog, owner, sinceMs))) return false;
    if (owner.kind !== "repository") return true;
    const found = await forge.repositoryById(owner.id);
    if (found.kind !== "ok") return found.kind === "refused";
    return this.#resend(deliveryLog, { kind: "owner", id: found.value.ownerId }, sinceMs);
  }

  async #resend(deliveries: DeliveryLog, owner: HookOwner, sinceMs: number): Promise<boolean> {
    // Several rooms may have one owner.
    const key = JSON.stringify(owner);
    if (this.#read.has(key)) return true;
    this.#read.add(key);
    const attempts = await deliveries.attempts(owner, `/hooks/${this.#channel.name}`, sinceMs);
    if (attempts.kind !== "ok") return this.#isFinal(owner, attempts);
    if (owner.kind === "repository") this.mark = { ...this.mark, hasRead: true };
    if (attempts.isPartial) this.troubles.set("redelivery-incomplete", owner.kind);
    for (const { delivery, handle } of missed(attempts.value, this.mark)) {
      if (this.resent >= RESENDS_A_SWEEP) return false;
      await this.#beforeResending();
      const sent = await deliveries.resend(owner, handle);
      if (sent.kind !== "ok" && !this.#isFinal(owner, sent)) return false;
      this.mark = afterResending(this.mark, delivery);
      this.resent += Number(sent.kind === "ok");
    }
    return true;
  }

  /** A token with no right to the hooks would otherwise be asked every minute. */
  #isFinal({ kind: hooksOf }: HookOwner, result: ForgeResult<unknown>): boolean {
    if (result.kind !== "refused") return false;
    log("redelivery-refused", { channel: this.#channel.name, hooksOf, cause: result.cause });
    // A token with the least rights reads no hooks, and few read an owner's. An App can always read its own.
    if (hooksOf === "channel" || (hooksOf === "repository" && this.mark.hasRead))
      this.troubles.set("redelivery-refused", result.cause);
    return true;
  }
}
