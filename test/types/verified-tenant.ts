// Compiled, never run. Each @ts-expect-error fails the build if its line ever becomes legal.
import type { Part } from "../../shared/domain/chat/content.ts";
import type { Question } from "../../shared/domain/chat/message.ts";
import * as gate from "../../shared/domain/chat/prompt.ts";
import type { Thread } from "../../shared/domain/chat/thread.ts";
import { type RuntimeTarget, runtimeKind } from "../../shared/runtimes/index.ts";

declare const profile: gate.ChatProfile;
declare const verification: gate.Verification | null;
declare const target: RuntimeTarget;
declare const question: Question;
declare const thread: Thread;
declare const parts: Part[];
declare const input: gate.TurnInput;

const { encode, spareBytes } = runtimeKind(target);
const tenant = gate.VerifiedTenant.from(profile, verification);

// The one legal road, which shows that the refusals below are not typing mistakes.
const request = tenant?.buildRequest({ ...input, question, thread }, spareBytes);
if (request) encode(target, request);

// @ts-expect-error A tenant that may have failed verification builds nothing.
tenant.buildRequest(input, spareBytes);

// @ts-expect-error Verification cannot be skipped.
new gate.VerifiedTenant(profile);

// @ts-expect-error A look-alike is not a verified tenant.
export const lookAlike: gate.VerifiedTenant = { buildRequest: () => null, recordsQuery: () => null };

// @ts-expect-error A request has no constructor to call.
new gate.ModelRequest("model", "instructions", parts, thread, false);

// @ts-expect-error A request cannot be written out by hand.
encode(target, { model: "model", instructions: "mine", input: parts, history: [], thread, resetForRecords: false });

// @ts-expect-error Nor can a real one be copied with other words.
if (request) encode(target, { ...request, instructions: "mine" });

// @ts-expect-error Nor changed in place.
if (request) request.input = parts;

// @ts-expect-error Nor given another part.
request?.input.push(...parts);

// @ts-expect-error Nor can one of its parts be reworded.
if (request?.input[0]?.kind === "text") request.input[0].text = "mine";

// @ts-expect-error A turn has no field for ready-made text.
tenant?.buildRequest({ ...input, envelope: "mine" }, spareBytes);

// @ts-expect-error A profile has no field for a credential.
gate.VerifiedTenant.from({ ...profile, credential: "token" }, verification);

// @ts-expect-error The org comes from the verified tenant, and no turn can name another.
tenant?.buildRequest({ ...input, org: "theirs" }, spareBytes);

tenant?.buildRequest({ ...input, selection: { state: "unavailable" } }, spareBytes);

// @ts-expect-error A store gives a cause, and cannot put a sentence before the model.
tenant?.buildRequest({ ...input, selection: { state: "unavailable", reason: "mine" } }, spareBytes);

// @ts-expect-error Another org's reply cannot become a request.
tenant?.buildRequest({ ...input, selection: { state: "wrong-org" } }, spareBytes);
