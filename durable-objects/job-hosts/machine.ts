import { randomUUID } from "node:crypto";
import { MINUTE_MS } from "../../shared/domain/util/limits.ts";
import type { ContainerExit } from "../../shared/jobs/protocol.ts";
import { imageNameFault } from "../../shared/jobs/runner.ts";
import type { Instance } from "../../shared/jobs/settings.ts";

/** All that is used of `ctx.container`. */
type Platform = Pick<
  Container,
  "running" | "images" | "start" | "monitor" | "destroy" | "setInactivityTimeout" | "interceptOutboundHttp"
>;

/** `isTransient` means that nothing ran, and that the same start may work soon. */
export type Stop = ContainerExit & { isTransient?: boolean };

const BROKER_HOST = "broker.internal";
const OWN_IMAGE = "job";
/** Work inside a container is not activity. Its object's alarm is, so this ends only one whose object is stuck. */
const INACTIVITY_MS = 5 * MINUTE_MS;
/** The platform tells these apart only by their text. */
const TRANSIENT = /no container instance that can be provided|too many containers per second/i;

/** One object's container, and the platform's quirks. */
export class Machine {
  readonly #container: Platform;

  constructor(container: Platform | undefined) {
    if (!container) throw new Error("This object has no container. Deploy with `--env containers`.");
    this.#container = container;
  }

  get isRunning(): boolean {
    return this.#container.running;
  }

  /** Gives the reason if it is known at once that there is no container. Otherwise `watch` says how it went. */
  async start(named: string | null, instance: Instance, broker: Fetcher): Promise<Stop | null> {
    const { images } = this.#container;
    const name = named ?? OWN_IMAGE;
    const image = Object.hasOwn(images, name) ? images[name] : undefined;
    if (!image) return { code: null, output: imageNameFault(name) ?? howToAdd(name) };
    try {
      await this.#container.interceptOutboundHttp(BROKER_HOST, broker);
      // The intercept says whose requests these are. The image wants a token, and gets one that opens nothing.
      const env = { BROKER_URL: `http://${BROKER_HOST}`, JOB_TOKEN: `unused_${randomUUID()}` };
      this.#container.start({ image, instance, env, enableInternet: false });
      return null;
    } catch (error) {
      return stopOf(error);
    }
  }

  /** Resolves when it has stopped, or can no longer be kept. An object that has restarted must call this again. */
  watch(): Promise<Stop> {
    return Promise.all([this.#container.monitor(), this.#container.setInactivityTimeout(INACTIVITY_MS)]).then(
      () => ({ code: 0, output: "" }),
      stopOf,
    );
  }

  async destroy(): Promise<void> {
    if (this.isRunning) await this.#container.destroy();
  }
}

function stopOf(error: unknown): Stop {
  const { message = String(error), exitCode = null } = Object(error) as { message?: string; exitCode?: number };
  return { code: exitCode, output: message, isTransient: exitCode === null && TRANSIENT.test(message) };
}

function howToAdd(name: string): string {
  return [
    `This deployment has no image ${name}. Add these lines to wrangler.toml:`,
    `[env.containers.containers.images."${name}"]`,
    'dockerfile = "runner/image/Containerfile"',
    ...(name === OWN_IMAGE ? [] : [`build_vars = { BASE = "${name}" }`]),
    "Then run `tollgate deploy`, or `wrangler deploy --env containers`.",
  ].join("\n");
}
