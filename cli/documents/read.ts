import { MAX_DOCUMENTS_BYTES } from "../../shared/domain/documents/passages.ts";
import { KIB } from "../../shared/domain/util/limits.ts";
import { FILE_LIMITS, readFile } from "../../shared/files/index.ts";
import { documentIn, type ReadDocument } from "../../shared/importing/document-file.ts";

export const MAX_FILE_BYTES = 500 * KIB * KIB;

/** Far above the gateway's, since this runs on the operator's machine. */
const LIMITS = {
  ...FILE_LIMITS,
  bytes: MAX_FILE_BYTES,
  pages: Number.POSITIVE_INFINITY,
  textBytes: MAX_DOCUMENTS_BYTES,
  unpackedBytes: 512 * KIB * KIB,
};

export async function readDocument(name: string, bytes: Uint8Array): Promise<ReadDocument | { problem: string }> {
  return documentIn(name, await readFile({ name, bytes }, LIMITS));
}
