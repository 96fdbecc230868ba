import { describe, expect, it } from "vitest";
import { CHANNELS } from "./channels.js";
import { simulate } from "./world.js";

/** The second question waits behind the first, continues its thread, and needs a second step for its reply. */
const CONVERSATION = ["question", "middling"];

const VICTIMS = {
  "the invocation or object that is acting": (actor) => actor.kill(),
  "every invocation and object": (_actor, platform) => platform.kill(),
};

/** Without `crashAt` it is a clean run. */
function converse(tenant, crashAt, kill) {
  return simulate({ tenants: { acme: tenant } }, async (world) => {
    const boundaries = [];
    world.faults.atBoundary = (actor, label) => {
      if (boundaries.length === crashAt) kill(actor, world.platform);
      boundaries.push(`${actor.kind} ${label}`);
    };
    for (const kind of CONVERSATION) world.ask(kind);
    await world.settle();
    world.stopFaults();
    const violations = await world.verdict({ interruptions: crashAt !== undefined });
    const answers = world.requests.filter((request) => world.shown(request)[0] === request.answer).length;
    return { boundaries, violations, answers };
  });
}

const ROUTES = ["ironclaw", "openai"].flatMap((runtime) => Object.keys(CHANNELS).map((channel) => [channel, runtime]));

describe.each(ROUTES)("a conversation through %s with %s", (channel, runtime) => {
  it.each(Object.keys(VICTIMS))("is paid once and ends once, at whichever boundary %s dies", async (victim) => {
    const tenant = { runtime, channels: [channel] };
    const clean = await converse(tenant);
    expect(clean).toMatchObject({ violations: [], answers: CONVERSATION.length });

    for (const [index, boundary] of clean.boundaries.entries()) {
      const { boundaries, violations, answers } = await converse(tenant, index, VICTIMS[victim]);
      expect(boundaries[index]).toBe(boundary);
      expect(violations, `at boundary ${index}, where ${boundary}`).toEqual([]);
      // One crash can cost a model API the call in flight, and nothing more.
      expect(answers).toBeGreaterThanOrEqual(CONVERSATION.length - 1);
    }
  });
});
