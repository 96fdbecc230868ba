import { sleep } from "../../shared/platform/timing.ts";
import { SMALL } from "../inputs.js";
import { atMost, figure } from "../report.js";
import { p50 } from "../sampling.js";

/** Fewer than a lane may hold, so that none is refused. */
const QUESTIONS_A_ROOM = 10;
const QUIET_TURNS = 30;
const PAUSE_MS = 50;
const PATIENCE_MS = 300_000;
const BYSTANDER = "telegram:1000000";

const roomsFor = (webhooks) =>
  Array.from({ length: Math.ceil(webhooks / QUESTIONS_A_ROOM) }, (_, index) => `flood:room-${index}`);

export const floodTenants = (webhooks) => ({
  flooder: { runtime: "ironclaw", rooms: roomsFor(webhooks) },
  bystander: { runtime: "ironclaw", rooms: [BYSTANDER] },
});

/** One tenant is sent all its webhooks at once. Another asks one question after another until they are answered. */
export async function flood(outside, webhooks) {
  const askWhile = async (goesOn) => {
    const waits = [];
    do {
      waits.push((await outside.attempt(BYSTANDER, SMALL, PATIENCE_MS)) ?? PATIENCE_MS);
      await sleep(PAUSE_MS);
    } while (goesOn(waits));
    return waits;
  };
  const quietMs = p50(await askWhile(({ length }) => length < QUIET_TURNS));

  const rooms = roomsFor(webhooks);
  const send = (_, index) => outside.attempt(rooms[index % rooms.length], SMALL, PATIENCE_MS);
  let isOver = false;
  Promise.all(Array.from({ length: webhooks }, send)).then(() => {
    isOver = true;
  });
  const delays = (await askWhile(() => !isOver)).map((ms) => ms - quietMs);
  const name = `Another tenant's delay in a flood of ${webhooks} webhooks over ${rooms.length} rooms, ms`;
  return [
    figure(`${name}: p50 of ${delays.length}`, p50(delays), atMost(1000)),
    figure(`${name}: worst`, Math.max(...delays), atMost(1000)),
  ];
}
