import { setTimeout as sleep } from "node:timers/promises";
import type { EntryView } from "../../shared/api/views.ts";
import { SECOND_MS } from "../../shared/domain/util/limits.ts";
import { adminOf, Unreachable } from "../gateway/client.ts";
import { beforeNewest, Follower } from "../gateway/following.ts";
import type { ReadOptions } from "../menu/options.ts";
import { costOf, endWithReader, oneLine, printJson, stateOf, toSeconds } from "../terminal/output.ts";

export async function tail(tenant: string, options: ReadOptions & { last: number }): Promise<never> {
  endWithReader();
  const admin = adminOf(options);
  const after = await beforeNewest(admin, tenant, options.last);
  const { cursor } = await admin.call("getTenant", { tenant });
  const open = cursor === null ? [] : await admin.all("listEntries", { tenant, state: "open", after: cursor - 1 });
  const parked = await admin.all("listParked", { tenant });
  const earlier = [...open, ...parked].filter(({ id }) => id <= after);
  const follower = new Follower(admin, tenant, after, earlier);
  console.error(`Following ${tenant}. Ctrl-C stops.`);

  for (let isAway = false; ; await sleep(SECOND_MS)) {
    try {
      for await (const entry of follower.changes()) options.json ? printJson(entry, 0) : console.log(lineOf(entry));
      if (isAway) console.error("The gateway is back.");
      isAway = false;
    } catch (error) {
      if (!(error instanceof Unreachable)) throw error;
      if (!isAway) console.error("The gateway does not answer. Trying again …");
      isAway = true;
    }
  }
}

function lineOf(entry: EntryView): string {
  const { id, kind, room, admitted_at, settled_at } = entry;
  const cells = [
    toSeconds(settled_at ?? admitted_at),
    `#${id}`,
    kind,
    room,
    stateOf(entry),
    costOf(entry),
    entry.explanation,
  ];
  return cells
    .filter((cell) => cell !== null)
    .map(oneLine)
    .join("  ");
}
