import { compose, parseGuidance } from "../domain/chat/instructions.ts";
import { KIB, MAX_INSTRUCTIONS_BYTES } from "../domain/util/limits.ts";
import { byteLength } from "../domain/util/text.ts";
import { runtimeKind } from "../runtimes/index.ts";
import { guidancePath, lookUp, oneOf, type Refuse, servicePath } from "./faults.ts";
import type { Deployment, TenantSettings } from "./files.ts";
import { planModel } from "./plan-model.ts";
import { planCapabilities } from "./plan-records.ts";
import type { ChatPlan } from "./tenant-config.ts";

const ROOM_FOR_A_QUESTION_BYTES = 4 * KIB;

export function planChat(
  name: string,
  settings: TenantSettings,
  deployment: Deployment,
  refuse: Refuse,
): ChatPlan | null {
  const { chat } = settings;
  if (!chat) return null;
  const service = lookUp(deployment.services, chat.service);
  if (!service) {
    refuse(
      "chat.service",
      `There is no service "${chat.service}".`,
      oneOf(Object.keys(deployment.services), `Add ${servicePath(chat.service)}`),
    );
  }
  const hasMoneyCap = Object.keys(settings.budget.usd).some((period) => period !== "job");
  const model = planModel("chat", chat, hasMoneyCap, deployment, refuse);
  const guidance = parseGuidance(settings.guidance ?? "", name, chat.service);
  if (service && "problem" in guidance) refuse("", guidance.problem, guidance.fix, guidancePath(name));
  if (!service || !model || "problem" in guidance) return null;

  const instructions = compose(service.composition, guidance.text);
  const bytes = byteLength(instructions);
  if (
    bytes > MAX_INSTRUCTIONS_BYTES ||
    runtimeKind(model.runtime).spareBytes(instructions, "") < ROOM_FOR_A_QUESTION_BYTES
  ) {
    refuse(
      "chat.service",
      `Persona and guidance come to ${bytes} bytes, which leaves no room for a question.`,
      "Shorten them: IronClaw takes 64 KiB with the question, and a model API 256 KiB.",
    );
  }
  return {
    ...model,
    service,
    guidance,
    threadTurns: chat.thread_turns,
    capabilities: planCapabilities(settings, service, refuse),
  };
}
