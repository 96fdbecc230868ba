// How a Worker waits for news from an object without keeping it awake. An object is billed for as long as it has a
// pending call or a timer, and not for a WebSocket that it has handed to the platform. workers/waiting.ts is the other end.

/** Each waiter has one topic, and is sent one message. They outlast the object's hibernation, but not its restart. */
export class Waiters {
  readonly #ctx: DurableObjectState;

  constructor(ctx: DurableObjectState) {
    this.#ctx = ctx;
  }

  get count(): number {
    return this.#open().length;
  }

  /** `newsOf` gives whatever has come since the waiter last looked, or null. */
  accept(request: Request, newsOf: (topic: string) => unknown): Response {
    const topic = new URL(request.url).pathname.slice(1);
    const news = newsOf(topic);
    const { 0: theirs, 1: ours } = new WebSocketPair();
    this.#ctx.acceptWebSocket(ours, [topic]);
    if (news) ours.send(JSON.stringify(news));
    return new Response(null, { status: 101, webSocket: theirs });
  }

  has(topic: string): boolean {
    return this.#open(topic).length > 0;
  }

  /** `news` is read only if somebody is waiting. */
  tell(topic: string, news: () => unknown): void {
    for (const socket of this.#open(topic)) socket.send(JSON.stringify(news()));
  }

  #open(topic?: string): WebSocket[] {
    return this.#ctx.getWebSockets(topic).filter(({ readyState }) => readyState === WebSocket.OPEN);
  }
}
