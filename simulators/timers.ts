/** A simulator's timers, kept together so that stopping it lets the process exit. */
export class Timers {
  readonly #running = new Set<ReturnType<typeof setTimeout>>();

  /** Returns a function that cancels the timer. */
  after(ms: number, action: () => void): () => void {
    const timer = setTimeout(() => {
      this.#running.delete(timer);
      action();
    }, ms);
    this.#running.add(timer);
    return () => {
      this.#running.delete(timer);
      clearTimeout(timer);
    };
  }

  /** Zero sets no timer, so an instant service also answers under a clock that nobody advances. */
  async sleep(ms: number): Promise<void> {
    if (ms > 0) await new Promise<void>((resolve) => this.after(ms, resolve));
  }

  clear(): void {
    for (const timer of this.#running) clearTimeout(timer);
    this.#running.clear();
  }
}

export function nowSeconds(): number {
  return Math.floor(Date.now() / 1000);
}
