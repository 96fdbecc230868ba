// Compiled, never run. Each @ts-expect-error fails the build if its line ever becomes legal.
import type { AgentKind, ModelApiKind, RuntimeKind } from "../../shared/runtimes/runtime.ts";

declare const agent: AgentKind<null>;
declare const modelApi: ModelApiKind<null>;

export const direct: RuntimeKind<null> = { ...agent, traits: { ...agent.traits, dedupes: true } };

// @ts-expect-error A runtime that does not de-duplicate cannot be sent replays directly.
export const paysTwice: RuntimeKind<null> = { ...agent, traits: { ...agent.traits, dedupes: false } };

// @ts-expect-error A model API has no way around the Call object.
modelApi.connect(null);
