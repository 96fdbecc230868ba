import { type Composition, compose } from "./composition.ts";
import { digest } from "./digest.ts";
import { renderEnvelope } from "./envelope.ts";
import type { Guidance } from "./guidance.ts";
import type { Question } from "./message.ts";
import { type Exchange, type Thread, threadToUse } from "./thread.ts";

/** What a tenant's turns are made from. It has no place for a credential. */
export interface ChatProfile {
  tenant: string;
  model: string;
  /** A digest of the runtime's address and credential. */
  identity: string;
  composition: Composition;
  guidance: Guidance;
  threadTurns: number;
}

/** Activation's finding that this identity may serve. It is void once the credential changes. */
export interface Verification {
  identity: string;
}

export interface TurnInput {
  speakerName: string | null;
  question: Question;
  thread: Thread | null;
}

/** How many more bytes the runtime would take in a request like this one. Negative when it is too large. */
export type SpareBytes = (instructions: string, input: string) => number;

/** Everything of ours that a model reads. The class is not exported, so only `buildRequest` can make one. */
class Request {
  readonly #thread: Thread;
  readonly model: string;
  readonly instructions: string;
  readonly input: string;

  constructor(model: string, instructions: string, input: string, thread: Thread) {
    this.model = model;
    this.instructions = instructions;
    this.input = input;
    this.#thread = thread;
  }

  get history(): readonly Exchange[] {
    return this.#thread.history;
  }

  /** The thread that this request continues or starts. */
  get thread(): Thread {
    return this.#thread;
  }
}
export type ModelRequest = Request;

export class VerifiedTenant {
  readonly #profile: ChatProfile;
  readonly #instructions: string;
  readonly #threadOwner: string;

  private constructor(profile: ChatProfile) {
    this.#profile = profile;
    this.#instructions = compose(profile.composition, profile.guidance.text);
    this.#threadOwner = digest(profile.tenant, profile.identity, profile.model, this.#instructions);
  }

  static from(profile: ChatProfile, verification: Verification | null): VerifiedTenant | null {
    return verification?.identity === profile.identity ? new VerifiedTenant(profile) : null;
  }

  /** Null when the question cannot fit. The instructions go with every turn, since a long thread forgets them. */
  buildRequest({ speakerName, question, thread: stored }: TurnInput, spareBytes: SpareBytes): ModelRequest | null {
    const thread = threadToUse(stored, this.#threadOwner, this.#profile.threadTurns);
    for (const earlier of thread.turns === 0 && thread.last ? [thread.last, null] : [null]) {
      const input = renderEnvelope({ speakerName, question, earlier });
      if (spareBytes(this.#instructions, input) >= 0) {
        return new Request(this.#profile.model, this.#instructions, input, thread);
      }
    }
    return null;
  }
}
