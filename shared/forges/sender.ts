import { PLACEHOLDER, type Sender, tooLateToPost } from "../channels/channel.ts";
import type { SendResult } from "../domain/entry/delivery.ts";
import { topicNamed } from "../domain/forge/event.ts";
import { MINUTE_MS } from "../domain/util/limits.ts";
import type { Forge, ForgeResult } from "./forge.ts";
import { isOurs, marked } from "./marks.ts";
import { beforeWriting } from "./wire.ts";

const CLOCK_SKEW_MS = 10 * MINUTE_MS;

/**
 * Comments as slots, so that a job's status is shown by the same code as a chat's answer. A room is a repository's
 * id, since its name may change, or pass to another, while a job runs.
 */
export function forgeSender(connect: (signal: AbortSignal) => Forge, ourId: string): Sender<string> {
  return {
    delivery: "edit",
    // The reporter has disarmed it. A job that was started by hand has no issue to write on.
    render: ({ text, notes }, { thread }) => (thread === null ? [] : [text, ...notes]),

    async open({ room, thread }, opening, signal) {
      const { tag, doubtSinceMs, text = PLACEHOLDER } = opening;
      const forge = connect(signal);
      const repo = await beforeWriting(forge.repositoryById(room));
      if (repo.kind !== "ok") return failureOf(repo);
      const topic = topicNamed(thread ?? "");
      if (doubtSinceMs !== null) {
        const listed = await beforeWriting(forge.comments(repo.value, topic, doubtSinceMs - CLOCK_SKEW_MS));
        if (listed.kind !== "ok") return failureOf(listed);
        const found = listed.value.find((posted) => isOurs(posted, ourId, tag));
        if (found) return { kind: "opened", slot: found.id };
      }
      const late = tooLateToPost(opening);
      if (late) return late;
      const posted = await forge.postComment(repo.value, topic, marked(text, tag));
      return posted.kind === "ok" ? { kind: "opened", slot: posted.value.id } : failureOf(posted);
    },

    async fill({ room, thread }, { slot, content }, signal) {
      const forge = connect(signal);
      const repo = await beforeWriting(forge.repositoryById(room));
      if (repo.kind !== "ok") return failureOf(repo);
      const edited = await forge.editComment(repo.value, topicNamed(thread ?? ""), slot, content);
      if (edited.kind === "ok") return { kind: "done" };
      return edited.kind === "refused" && edited.cause === "not-found" ? { kind: "slot-gone" } : failureOf(edited);
    },
  };
}

function failureOf(result: Exclude<ForgeResult<unknown>, { kind: "ok" }>): SendResult {
  if (result.kind !== "refused") return result;
  return { kind: "refused", cause: result.cause === "credential" ? "channel-credential" : "send-refused" };
}
