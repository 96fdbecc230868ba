// Keeps what a job is about with its entry, for as long as the entry. It names people and private repositories, so it
// is encrypted.

import { Buffer } from "node:buffer";
import type { Entry, JobEntry } from "../../../shared/domain/entry/entry.ts";
import { ABOUT_NOTHING, type About } from "../../../shared/domain/jobs/about.ts";
import { nameOfSpeaker } from "../chat/speakers.ts";
import type { Transaction } from "../engine/transaction.ts";

/** A value that cannot be read must not keep an operator from seeing its entry. */
function storedAbout({ vault }: Transaction, entry: Entry): About {
  if (entry.workflow !== "job" || !entry.about) return ABOUT_NOTHING;
  return vault.tryDecrypt<About>(`about ${entry.key}`, Buffer.from(entry.about, "base64")) ?? ABOUT_NOTHING;
}

export function aboutOf(tx: Transaction, entry: Entry): About {
  const speaker = entry.workflow === "job" && entry.askedBy ? nameOfSpeaker(tx, entry.askedBy) : null;
  return speaker ? { ...storedAbout(tx, entry), asker: speaker.id } : storedAbout(tx, entry);
}

export function withAbout<Of extends JobEntry>(tx: Transaction, entry: Of, learned: Partial<About>): Of {
  const ciphertext = tx.vault.encrypt(`about ${entry.key}`, { ...storedAbout(tx, entry), ...learned });
  return { ...entry, about: Buffer.from(ciphertext).toString("base64") };
}
