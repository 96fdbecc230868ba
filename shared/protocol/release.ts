// For a while after a deploy, Workers and objects of two releases call each other. So every call names its caller's
// release, and an object that may misread it refuses before it does anything. To the caller that is a lost call, which
// it must survive anyway: a webhook is delivered again, and a step's lease runs out.

import { type Placeable, type Placement, stubOf } from "../platform/placement.ts";

/** Raise it in any release that changes what an object's method takes, gives or means. */
export const PROTOCOL = 4;

/** Cloudflare's name for one upload of the Worker. A local gateway has none. */
export interface Version {
  id: string;
  timestamp: string;
}

export interface Release {
  protocol: number;
  uploadedAtMs: number;
}

/** An object that answers `outdated` or `other-protocol` has done nothing. */
export type Received = { result: unknown } | "outdated" | "other-protocol";

/** All that an object offers. No release may change this, since it is how they tell each other apart. */
export interface Endpoint {
  receive(from: Release, method: string, args: unknown[]): Promise<Received>;
  /** Rejects if it works, since the object is then gone. */
  restart(): Promise<void>;
  /** Opens a WebSocket to wait on. It changes nothing, so it names no release. */
  fetch?(request: Request): Response | Promise<Response>;
}

/** An object's methods as a caller sees them. The platform's own mapping turns every `unknown` into `never`. */
export type Remote<Class> = {
  [Name in keyof Class]: Class[Name] extends (...args: infer Args) => infer Result
    ? (...args: Args) => Promise<Awaited<Result>>
    : never;
};

/** No stub has `serves`. It carries the type to `reach`. */
export type Namespace<Class> = Placeable<Endpoint & { serves?: Class }>;

class ReleaseError extends Error {
  override name = "ReleaseError";
}

export function releaseOf({ VERSION }: { VERSION?: Version }): Release {
  return { protocol: PROTOCOL, uploadedAtMs: VERSION ? Date.parse(VERSION.timestamp) : 0 };
}

export function isLater(one: Release, other: Release): boolean {
  return (one.protocol - other.protocol || one.uploadedAtMs - other.uploadedAtMs) > 0;
}

/** The methods of one object. Each call takes a fresh stub, since a stub is useless once it has thrown. */
export function reach<Class>(
  env: Placement & { VERSION?: Version },
  namespace: Namespace<Class>,
  name: string,
): Remote<Class> {
  const stub = () => stubOf(env, namespace, name);
  async function call(method: string, args: unknown[]): Promise<unknown> {
    if (method === "fetch") return stub().fetch?.(args[0] as Request);
    const ask = () => stub().receive(releaseOf(env), method, args);
    let received = await ask();
    if (received === "outdated") {
      await Promise.allSettled([stub().restart()]);
      received = await ask();
    }
    if (typeof received === "object") return received.result;
    throw new ReleaseError("A deploy is under way, and this object is on another release. Try again in a minute.");
  }
  const methodOf = (_: object, method: string) =>
    method === "then" ? undefined : (...args: unknown[]) => call(method, args);
  return new Proxy({}, { get: methodOf }) as Remote<Class>;
}
