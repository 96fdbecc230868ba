import type { DocumentsSummary } from "../api/documents-routes.ts";
import { type DocumentPart, MAX_BATCH_BYTES } from "../documents/importing.ts";
import { byteLength, plural } from "../domain/util/text.ts";
import type { ReadDocument } from "./document-file.ts";

export type Edition = ReadDocument & { version: string };

export function sizeOf({ pages, blankPages, passages }: ReadDocument): string {
  const blank = blankPages > 0 ? ` (${blankPages} with no text)` : "";
  return `${pages ? `${plural(pages, "page")}${blank}, ` : ""}${plural(passages.length, "passage")}`;
}

const BATCH_BYTES = MAX_BATCH_BYTES / 2;
const BATCHES_A_REPORT = 10;

/** Small documents share a request, and a large one takes several. */
export class Batches {
  readonly #put: (parts: DocumentPart[]) => Promise<DocumentsSummary>;
  #parts: DocumentPart[] = [];
  #bytes = 0;

  constructor(put: (parts: DocumentPart[]) => Promise<DocumentsSummary>) {
    this.#put = put;
  }

  async add(name: string, { version, pages, passages }: Edition, onProgress: (share: number) => void): Promise<void> {
    let part: DocumentPart | null = null;
    let sent = 0;
    for (const [from, passage] of passages.entries()) {
      if (this.#bytes >= BATCH_BYTES) {
        await this.send();
        part = null;
        if (++sent % BATCHES_A_REPORT === 0) onProgress(from / passages.length);
      }
      if (!part) {
        part = { name, version, pages, total: passages.length, from, passages: [] };
        this.#parts.push(part);
        this.#bytes += byteLength(JSON.stringify(part));
      }
      part.passages.push(passage);
      this.#bytes += byteLength(JSON.stringify(passage));
    }
  }

  send(): Promise<DocumentsSummary> {
    this.#bytes = 0;
    return this.#put(this.#parts.splice(0));
  }
}
