// Reads the files that differ from a tenant's documents, and sends their passages in batches.

import { readFileSync, statSync } from "node:fs";
import type { ApiClient } from "../../shared/api/client.ts";
import type { DocumentListing, DocumentsSummary } from "../../shared/api/documents-routes.ts";
import { documentName } from "../../shared/documents/importing.ts";
import { MAX_DOCUMENTS, MAX_NAME_LENGTH, TOO_MANY_DOCUMENTS } from "../../shared/domain/documents/passages.ts";
import { documentVersionOf, PROBLEMS } from "../../shared/importing/document-file.ts";
import { Batches, type Edition, sizeOf } from "../../shared/importing/send-documents.ts";
import { UserError } from "../terminal/errors.ts";
import { MAX_FILE_BYTES, readDocument } from "./read.ts";

export interface Uploaded extends DocumentsSummary {
  added: number;
  changed: number;
  unchanged: number;
  failed: { path: string; problem: string }[];
}

/** A file that cannot be read stops no other, and leaves its earlier edition as it is. */
export async function uploadDocuments(
  admin: ApiClient,
  tenant: string,
  { files, held }: { files: Map<string, string>; held: DocumentListing[] },
  tell: (line: string) => void,
): Promise<Uploaded> {
  const versions = new Map(held.map(({ name, version }) => [name, version]));
  const count = new Set([...versions.keys(), ...files.keys()]).size;
  if (count > MAX_DOCUMENTS)
    throw new UserError(`${TOO_MANY_DOCUMENTS} This would make ${count}. Nothing was imported.`);

  const outcome = { added: 0, changed: 0, unchanged: 0, failed: [] as Uploaded["failed"] };
  const batches = new Batches((parts) => admin.call("putDocuments", { tenant, body: { parts } }));
  for (const [index, [name, path]] of [...files].entries()) {
    const read = await readChanged(name, path, versions.get(name));
    if (!read) outcome.unchanged++;
    else if ("problem" in read) outcome.failed.push({ path, problem: read.problem });
    else {
      tell(`[${index + 1}/${files.size}] ${name}: ${sizeOf(read)}`);
      await batches.add(name, read, (share) => tell(`  Sent ${Math.floor(share * 100)}%`));
      outcome[versions.has(name) ? "changed" : "added"]++;
    }
  }
  // Even if it is empty, since that completes whatever an interrupted import left.
  return { ...(await batches.send()), ...outcome };
}

/** Null if the book has this version. */
async function readChanged(name: string, path: string, held?: string): Promise<Edition | { problem: string } | null> {
  if (!documentName.safeParse(name).success)
    return { problem: `Its name has a control character, or over ${MAX_NAME_LENGTH} characters. Rename it.` };
  let bytes: Uint8Array;
  try {
    if (statSync(path).size > MAX_FILE_BYTES) return { problem: PROBLEMS["too-large"] };
    bytes = readFileSync(path);
  } catch (error) {
    return { problem: `It cannot be read (${(error as NodeJS.ErrnoException).code}).` };
  }
  const version = documentVersionOf(bytes);
  return version === held ? null : { ...(await readDocument(name, bytes)), version };
}
