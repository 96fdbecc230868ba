import type * as Ai from "@earendil-works/pi-ai";
import type * as Sdk from "@earendil-works/pi-coding-agent";

export const PI_BUNDLE = new URL("bundle/", import.meta.resolve("@earendil-works/pi-coding-agent"));

/** The SDK from the bundle that pi's own CLI uses: the same exports, loaded in under half the time. */
export const pi: typeof Sdk = await import(new URL("index.js", PI_BUNDLE).href);

/** From its own file, since the package's index would load much of pi a second time. */
export const { InMemoryCredentialStore }: Pick<typeof Ai, "InMemoryCredentialStore"> = await import(
  new URL("auth/credential-store.js", import.meta.resolve("@earendil-works/pi-ai")).href
);
