// How a document travels to a book: as passages, in as many parts as it takes.

import * as z from "zod";
import { MAX_HEADING_LENGTH, MAX_NAME_LENGTH, MAX_PASSAGE_LENGTH } from "../domain/documents/passages.ts";
import { KIB } from "../domain/util/limits.ts";

/** A batch is indexed in one transaction, while the other objects of its isolate wait. */
export const MAX_BATCH_BYTES = 1024 * KIB;
const MAX_PASSAGES = 1_000_000;

const wellFormed = (most: number) =>
  z
    .string()
    .min(1)
    .max(most)
    .refine((text) => text.isWellFormed() && !text.includes("\0"), "Use whole characters, and no NUL.");

export const documentName = wellFormed(MAX_NAME_LENGTH).regex(/^\P{Cc}+$/u, "Use no control characters.");

const passage = z.strictObject({
  page: z.int().positive().nullable().default(null),
  heading: wellFormed(MAX_HEADING_LENGTH).nullable().default(null),
  repeats: z
    .int()
    .min(0)
    .max(MAX_PASSAGE_LENGTH / 2)
    .default(0)
    .describe("How many of its first characters repeat the passage before"),
  text: wellFormed(MAX_PASSAGE_LENGTH),
});

export const documentPart = z
  .strictObject({
    name: documentName,
    version: wellFormed(128).describe("Any text that changes when the document does"),
    pages: z.int().positive().nullable().default(null),
    total: z.int().positive().max(MAX_PASSAGES).describe("The passages of the whole document"),
    from: z.int().nonnegative().default(0).describe("How many of them came in earlier parts"),
    passages: z.array(passage).min(1),
  })
  .refine(({ from, passages, total }) => from + passages.length <= total, "There are more passages than `total`.");
export type DocumentPart = z.output<typeof documentPart>;
