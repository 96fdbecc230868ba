// llama.cpp's stream replay: a request with a conversation id goes on without its connection, and the server keeps
// its stream for five minutes after the end.

import { createParser } from "eventsource-parser";
import { type HttpReply, parseJson } from "../../platform/http.ts";
import type { Resumer } from "../model-api/resume.ts";

/** Later builds take the id in the query, and the first took it in the path. Each gives 404 for the other form. */
const routesOf = (id: string) => [`/stream?conv_id=${id}`, `/stream/${id}`];

export const replay: Resumer = {
  // Whoever knows the id can read the answer, so it is random and is shown nowhere.
  newId: () => crypto.randomUUID(),
  detach: (body, id) => ({ body, headers: { "x-conversation-id": `${id}` } }),

  async poll(ask, id, reader) {
    let reply: HttpReply | null = null;
    for (const route of routesOf(id)) {
      reply = await ask("GET", route);
      if (reply?.status !== 404) break;
    }
    // A 400 says that the start of the stream has been dropped.
    if (reply?.status === 404 || reply?.status === 400) return { kind: "gone" };
    if (reply?.status !== 200 || !reply.headers.get("content-type")?.includes("event-stream"))
      return { kind: "pending", reply };
    createParser({ onEvent: ({ data }) => reader.read(parseJson(data) ?? data) }).feed(reply.text);
    const result = reader.result();
    // A proxy may end a reply early and cleanly, so a replay with no ending proves nothing.
    return result ? { kind: "ended", result } : { kind: "pending", reply };
  },

  async cancel(ask, id) {
    const replies = await Promise.all(routesOf(id).map((route) => ask("DELETE", route)));
    return replies.every((reply) => reply?.status === 204 || reply?.status === 404) ? { usage: null } : null;
  },
};
