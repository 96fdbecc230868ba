/** A request's body, which can be looked into and then sent on whole, up to a limit, without being held. */
export class Upload {
  readonly #reader: ReadableStreamDefaultReader<Uint8Array> | undefined;
  readonly #maxBytes: number;
  readonly #peeked: Uint8Array[] = [];
  #bytes = 0;

  constructor({ body }: Request, maxBytes: number) {
    this.#reader = body?.getReader();
    this.#maxBytes = maxBytes;
  }

  get isTooLarge(): boolean {
    return this.#bytes > this.#maxBytes;
  }

  /** Shows chunks to `look` until it has seen enough, and it must bound them. Null if the body ends first. */
  async peek<Seen>(look: (chunk: Uint8Array) => Seen | null): Promise<Seen | null> {
    for (let chunk = await this.#read(); chunk; chunk = await this.#read()) {
      this.#peeked.push(chunk);
      const seen = look(chunk);
      if (seen !== null) return seen;
    }
    return null;
  }

  /** The body from its first byte. At the limit it breaks off, and git takes no pack that lacks its checksum. */
  stream(): ReadableStream<Uint8Array> {
    return new ReadableStream({
      pull: async (controller) => {
        const chunk = this.#peeked.shift() ?? (await this.#read());
        if (this.isTooLarge) controller.error(new RangeError("The body is too large"));
        else if (chunk) controller.enqueue(chunk);
        else controller.close();
      },
    });
  }

  /** Reads the rest and drops it, within reason: git shows an answer only once it has sent everything. */
  async drain(): Promise<void> {
    while (this.#bytes <= 2 * this.#maxBytes && (await this.#read()));
  }

  async #read(): Promise<Uint8Array | undefined> {
    const chunk = (await this.#reader?.read())?.value;
    this.#bytes += chunk?.length ?? 0;
    return chunk;
  }
}
