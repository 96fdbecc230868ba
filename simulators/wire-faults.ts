import { HangUp } from "./faults.ts";
import { badGateway } from "./http.ts";
import type { Timers } from "./timers.ts";

export interface WireSettings {
  hangMs: number;
  storeLateMs: number;
}

/** The faults that look the same on the way to any chat service. Any other lets the call through. */
export async function callOverWire(
  fault: string | undefined,
  call: () => Promise<Response>,
  { hangMs, storeLateMs }: WireSettings,
  timers: Timers,
): Promise<Response> {
  switch (fault) {
    case "502-nothing-stored":
      return badGateway();
    case "store-then-hang-up":
      await call();
      throw new HangUp();
    case "hang-then-store-late":
      await timers.sleep(hangMs);
      timers.after(storeLateMs, call);
      throw new HangUp();
    default:
      return call();
  }
}
