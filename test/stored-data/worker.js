// The production Worker, on the date that it is given, with every outside host at one port.
import { env } from "cloudflare:workers";
import * as objects from "../../workers/index.ts";
import { setClock, shiftAlarms } from "../support/shifted-clock.js";

export * from "../../workers/index.ts";
export { default } from "../../workers/index.ts";

setClock(Date.now() + Number(env.CLOCK_SHIFT_MS));

const { fetch } = globalThis;
globalThis.fetch = (url, init) => {
  const { host, pathname, search } = new URL(url);
  const headers = new Headers(init?.headers);
  headers.set("x-simulator", host);
  return fetch(env.SIMULATORS + pathname + search, { ...init, headers });
};

const onThatDate = (Class) =>
  class extends Class {
    constructor(ctx, env) {
      shiftAlarms(ctx.storage);
      super(ctx, env);
    }
  };

export const Tenant = onThatDate(objects.Tenant);
export const Call = onThatDate(objects.Call);
