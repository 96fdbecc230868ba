import { blocked, fail, type Judgement, orPass, PASS, warn } from "./doctor.ts";
import { isoTime } from "./iso.ts";
import { MINUTE_MS } from "./limits.ts";

const RECENT_MS = 15 * MINUTE_MS;
/** A busy bot always has a few on their way. */
const MANY_PENDING = 20;

/** Where a channel's deliveries belong. */
export interface HookTarget {
  base: string;
  path: string;
  /** If not, `base` is only where the operator reached the gateway, and it may have another address. */
  isPublic: boolean;
}

/** Another receiver's path may hold its secret, so only origins are quoted. */
export function judgeHookUrls(urls: string[], { base, path, isPublic }: HookTarget, fix: string): Judgement {
  if (urls.includes(base + path)) return PASS;
  const origins = (of: string[]) => [...new Set(of.map((url) => URL.parse(url)?.origin ?? "no address"))].join(", ");
  const alike = urls.filter((url) => url.endsWith(path));
  if (!isPublic && alike.length > 0) {
    return blocked(
      `Deliveries go to ${origins(alike)}, which may or may not be this gateway.`,
      "Give the gateway's public address with --public-url.",
    );
  }
  const others = urls.length > 0 ? ` Deliveries go to another address at ${origins(urls)}.` : "";
  return fail(`No webhook leads to ${isPublic ? base : ""}${path}.${others}`, fix);
}

export interface BotHook {
  /** Empty if there is none. */
  url: string;
  pending: number;
  lastError: { atMs: number; message: string } | null;
  /** The kinds of update that the gateway needs and is not sent. */
  withheld: string[];
}

export function judgeBotHook(hook: BotHook, target: HookTarget, nowMs: number): Judgement[] {
  const { url, pending, lastError, withheld } = hook;
  const register = `\`tollgate apply --public-url ${target.isPublic ? target.base : "URL"}\``;
  const fix = `Run ${register}.`;
  // Only a gateway on the operator's own machine can be fed by polling.
  if (url === "" && !target.isPublic && target.base.startsWith("http:")) {
    const problem = `The bot has no webhook, so only \`tollgate dev --poll\` hears it. Updates pending: ${pending}.`;
    return [warn(problem, `Unless it is being polled, run ${register}.`)];
  }
  const address = judgeHookUrls(url === "" ? [] : [url], target, fix);
  const reach = `Check that Telegram can reach the gateway. After a 401, run ${register} to send the secret again.`;
  return orPass([
    address.status !== "PASS" && address,
    withheld.length > 0 && fail(`Telegram is told not to send: ${withheld.join(", ")}.`, fix),
    // Telegram goes on reporting its last error after deliveries have recovered.
    lastError && nowMs - lastError.atMs < RECENT_MS
      ? (pending > 0 ? fail : warn)(
          `A delivery failed at ${isoTime(lastError.atMs)}: ${JSON.stringify(lastError.message)}. Updates pending: ${pending}.`,
          reach,
        )
      : pending >= MANY_PENDING && warn(`Updates pending: ${pending}.`, reach),
  ]);
}
