import { actKey } from "../../shared/domain/admission.ts";
import { askFromText } from "../../shared/domain/message.ts";
import { admit } from "./admitting.ts";
import type { Enqueued } from "./jobs/enqueuing.ts";
import type { Journal } from "./journal.ts";
import { PLAYGROUND } from "./setup.ts";

export const playgroundAct = (requestId: string) => `playground:${requestId}`;

export function askInPlayground(
  journal: Journal,
  asked: { request_id: string; thread: string; text: string },
): Enqueued {
  if (!journal.setup.config.chat) return { problem: "The tenant only runs jobs, so it has nobody to talk to." };
  const act = playgroundAct(asked.request_id);
  const admission = admit(journal, PLAYGROUND, {
    act,
    address: { room: "playground", thread: asked.thread, replyTo: asked.request_id, collectOnly: true },
    conversational: true,
    speaker: null,
    private: true,
    addressed: true,
    ask: askFromText(asked.text),
  });
  if (admission.kind === "declined") return { problem: admission.notice };
  const entry = admission.kind === "conflict" ? undefined : journal.acts.get(actKey(act))?.entry;
  return entry === undefined ? { problem: "That request_id was already used for another question." } : { entry };
}
