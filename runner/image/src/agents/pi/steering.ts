import type { AgentSession } from "@earendil-works/pi-coding-agent";
import type { Steering } from "../../steering.ts";

/** Looks for new comments after each turn. */
export function listenForComments({ agent }: AgentSession, steering: Steering): void {
  agent.steeringMode = "all";
  // The agent waits for its own listeners, and not for the session's.
  agent.subscribe(async (event) => {
    if (event.type !== "turn_end" || event.message.role !== "assistant") return;
    // A call that failed is made again as it was.
    if (event.message.stopReason === "error" || event.message.stopReason === "aborted") return;
    for (const text of await steering.newMessages())
      agent.steer({ role: "user", content: [{ type: "text", text }], timestamp: Date.now() });
  });
}
