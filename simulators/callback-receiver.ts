import { Webhook } from "standardwebhooks";
import { Faults, HangUp } from "./faults.ts";
import { parseJson } from "./http.ts";

const callbackFaults = ["500", "store-then-hang-up", "410", "429"] as const;
type CallbackFault = (typeof callbackFaults)[number];

export interface Delivery {
  id: string;
  path: string;
  headers: Record<string, string>;
  rawBody: string;
  body: unknown;
}

/** A customer's endpoint for Standard Webhooks callbacks. */
export class CallbackReceiver {
  readonly faults = new Faults<"callback", CallbackFault>();
  /** Every stored callback, repeats included. */
  readonly deliveries: Delivery[] = [];
  /** The first delivery of each `webhook-id`: what a receiver that de-duplicates acts on. */
  readonly byId = new Map<string, Delivery>();
  secret: string;
  calls = 0;
  unverified = 0;
  onDelivery: ((delivery: Delivery) => void) | undefined;

  constructor({ secret = `whsec_${btoa("simulated-callback-signing-key-1")}` }: { secret?: string } = {}) {
    this.secret = secret;
  }

  fetch = async (request: Request): Promise<Response> => {
    const rawBody = await request.text();
    const headers = Object.fromEntries(request.headers);
    this.calls++;
    if (!this.#verifies(rawBody, headers)) {
      this.unverified++;
      return new Response("The signature does not verify", { status: 401 });
    }
    const fault = this.faults.take("callback");
    if (fault === "500" || fault === "410") return new Response(null, { status: Number(fault) });
    if (fault === "429") return new Response(null, { status: 429, headers: { "retry-after": "1" } });

    const id = headers["webhook-id"] ?? "";
    const delivery = { id, path: new URL(request.url).pathname, headers, rawBody, body: parseJson(rawBody) };
    this.deliveries.push(delivery);
    if (!this.byId.has(id)) this.byId.set(id, delivery);
    this.onDelivery?.(delivery);
    if (fault === "store-then-hang-up") throw new HangUp();
    return new Response(null, { status: 204 });
  };

  #verifies(rawBody: string, headers: Record<string, string>): boolean {
    const verifier = new Webhook(this.secret);
    try {
      verifier.verify(rawBody, headers);
      return true;
    } catch {
      return false;
    }
  }
}
