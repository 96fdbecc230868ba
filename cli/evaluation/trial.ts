// The deployment that cases run on: one tenant of the directory, cut off from all that could reach a person or change
// something, and beside it a judge. The judge is a tenant too, so that its calls are retried, capped and priced like any other.

import { GATEWAY_FILE, lookUp, oneOf, tenantPath } from "../../shared/config/faults.ts";
import { valueOrStored } from "../../shared/config/fields.ts";
import { type Deployment, type Service, type TenantSettings, tenantFile } from "../../shared/config/files.ts";
import { planDeployment } from "../../shared/config/plan.ts";
import { SEARCH_DOCUMENTS } from "../../shared/documents/search-tool.ts";
import { TOKEN } from "../../shared/domain/chat/approval.ts";
import { guidanceMarker } from "../../shared/domain/chat/instructions.ts";
import { KIB } from "../../shared/domain/util/limits.ts";
import { QUERY_RECORDS } from "../../shared/records/query-tool.ts";
import { type RecordsSettings, recordsSettings } from "../../shared/records/settings.ts";
import { membershipOf, runtimeKind } from "../../shared/runtimes/index.ts";
import { listedIn, offeredName } from "../../shared/tools/settings.ts";
import type { Loaded } from "../directory/load.ts";
import { listPrices } from "../directory/prices.ts";
import { ConfigError, UserError } from "../terminal/errors.ts";
import type { Suite } from "./cases.ts";
import type { ToolNames } from "./checks.ts";
import { JUDGE } from "./judge.ts";

type Chat = NonNullable<TenantSettings["chat"]>;
type Chatting = TenantSettings & { chat: Chat };

/** How many questions are asked is up to the cases. The caps on tokens and money still hold. */
const ANY_NUMBER = { day: Number.MAX_SAFE_INTEGER };

export interface Choices {
  /** In place of the tenant's own. */
  runtime?: string;
  judge?: string;
  /** A member to answer as, where the runtime has members. With none, one is minted. */
  member?: string;
  /** Where the suite's accounts are served, for a tenant that reads an account service. */
  accountService?: { url: string; credential: string };
}

export interface Trial extends Loaded {
  tenant: string;
  /** The tenant that judges, if any case has a rubric. */
  judge: string | null;
}

export function chatOf({ tenants, services }: Deployment, tenant: string): { settings: Chatting; service: Service } {
  const settings = lookUp(tenants, tenant);
  if (!settings)
    throw new UserError(`There is no tenant "${tenant}". ${oneOf(Object.keys(tenants), `Add ${tenantPath(tenant)}`)}`);
  const { chat } = settings;
  const service = chat && services[chat.service];
  if (!service) throw new UserError(`"${tenant}" only runs jobs, so it has no answers to grade.`);
  return { settings: { ...settings, chat }, service };
}

export function planTrial({ deployment }: Loaded, tenant: string, suite: Suite, choices: Choices): Trial {
  const { settings, service } = chatOf(deployment, tenant);
  const answering = modelChoice(deployment, settings.chat, choices.runtime);
  // The tenant's own member is never used, since activating it here would change its settings.
  if (hasMembers(deployment, answering.runtime)) {
    if (choices.member !== undefined && choices.member === settings.chat.credential)
      throw new UserError(
        "TOLLGATE_EVAL_MEMBER is the tenant's own IronClaw account, which is in use. Give a spare one.",
      );
    answering.credential = choices.member;
  }

  const tenants: Deployment["tenants"] = {
    [tenant]: {
      ...settings,
      rooms: [],
      allow: {},
      schedules: [],
      jobs: undefined,
      triggers: undefined,
      pause_windows: undefined,
      skill_folders: {},
      // An answer from the fallback would be graded as the model's own.
      chat: { ...settings.chat, ...answering, fallback: undefined, transcription: undefined },
      budget: { ...settings.budget, turns: ANY_NUMBER },
      // The operator pays for a trial, whose gateway has no credit.
      billing: undefined,
      tools: unapprovable(settings.tools),
      records: recordsFor(tenant, settings.records, suite, choices),
    },
  };
  const services = { [service.service]: withoutSandbox(service) };

  const judge = suite.cases.some(({ rubric }) => rubric) ? unlike([tenant, service.service], "judge") : null;
  if (judge) {
    const judging = modelChoice(deployment, settings.chat, choices.judge ?? suite.judge);
    if (hasMembers(deployment, judging.runtime))
      throw new UserError(
        `A rubric needs a model API to judge it, and "${judging.runtime}" is an agent. Name another runtime with --judge.`,
      );
    tenants[judge] = judgeTenant(judge, judging);
    services[judge] = judgeService(judge);
  }

  // A runtime's key travels with the tenant that uses it, so that no other is needed.
  const used = Object.values(tenants).map(({ chat }) => chat?.runtime);
  const runtimes = Object.fromEntries(
    Object.entries(deployment.runtimes)
      .filter(([name]) => used.includes(name))
      .map(([name, runtime]) => [name, { ...runtime, key: undefined }]),
  ) as Deployment["runtimes"];
  const cut = { ...deployment, channels: {}, venues: {}, alarms: undefined, runtimes, services, tenants };
  const whole = { ...cut, list_prices: listPrices(cut) };
  const planned = planDeployment(whole);
  if ("faults" in planned) throw new ConfigError(planned.faults.map((fault) => onJudge(fault, judge)));
  return { deployment: whole, defaults: {}, cloudflare: {}, ...planned, tenant, judge };
}

/** A server's tool is SERVER.TOOL, and also just TOOL if no other has that name. */
export function toolNamesIn({ plan, tenant }: Trial, hasDocuments: boolean): ToolNames {
  const { chat, records, tools = [] } = plan.tenants.find(({ name }) => name === tenant) ?? {};
  const takesTools = chat && chat.toolRounds !== 1 && runtimeKind(chat.runtime).takesTools?.(chat.runtime);
  const builtIn = ({ name }: { name: string }, has: boolean) => [name, takesTools && has ? name : null] as const;
  const own = [builtIn(QUERY_RECORDS, records?.store === "builtin"), builtIn(SEARCH_DOCUMENTS, hasDocuments)];
  const listed = tools.flatMap((server) => listedIn(server).map((tool) => ({ server: server.name, tool })));
  const names = [...own.map(([name]) => name), ...listed.map(({ tool }) => tool)];
  return new Map([
    ...own,
    ...listed.flatMap(({ server, tool }) =>
      [`${server}.${tool}`, ...(names.indexOf(tool) === names.lastIndexOf(tool) ? [tool] : [])].map(
        (name) => [name, offeredName(server, tool)] as const,
      ),
    ),
  ]);
}

/** The judge has no file of its own. */
export function onJudge<Of extends { file: string; key: string }>(fault: Of, judge: string | null): Of {
  return judge && fault.file === tenantPath(judge) ? { ...fault, file: "The judge", key: "" } : fault;
}

/** The tenant's model and credential go with its own runtime only. */
function modelChoice({ runtimes }: Deployment, chat: Chat, runtime = chat.runtime) {
  const shared = lookUp(runtimes, runtime);
  if (!shared)
    throw new UserError(
      `There is no runtime "${runtime}". ${oneOf(Object.keys(runtimes), `Add [runtimes.${runtime}] to ${GATEWAY_FILE}`)}`,
    );
  const own = runtime === chat.runtime ? chat : undefined;
  return { runtime, model: own?.model, credential: own?.credential ?? ("key" in shared ? shared.key : undefined) };
}

function hasMembers({ runtimes }: Deployment, name: string): boolean {
  const runtime = lookUp(runtimes, name);
  return runtime !== undefined && membershipOf(runtime) !== null;
}

/** With no contributors and no credential for it, no note can be added. */
function recordsFor(tenant: string, own: RecordsSettings | undefined, suite: Suite, { accountService }: Choices) {
  if (!own) {
    if (Object.keys(suite.records).length === 0) return undefined;
    throw new UserError(
      `${suite.file} has records, and "${tenant}" reads none. Add [records] to ${tenantPath(tenant)}, or name other cases with --cases.`,
    );
  }
  if (own.store === "http") return { ...own, ...accountService, contributors: [], append_credential: undefined };
  const { store, max_bytes } = own;
  return suite.isOfService ? recordsSettings(valueOrStored).parse({ store, max_bytes }) : { ...own, contributors: [] };
}

/** The model is offered each write as it would be, and a call of one waits for a token that this gateway never issues. */
function unapprovable(servers: TenantSettings["tools"]): TenantSettings["tools"] {
  const approvers = [`${TOKEN}:nobody`];
  return Object.fromEntries(Object.entries(servers).map(([name, server]) => [name, { ...server, approvers }]));
}

/** A sandbox runs the model's code with the network, and nothing says that it only reads. */
function withoutSandbox(service: Service): Service {
  return { ...service, capabilities: { ...service.capabilities, runtime_tools: "none" } };
}

function unlike(taken: string[], name: string): string {
  return taken.includes(name) ? unlike(taken, `${name}-2`) : name;
}

function judgeTenant(name: string, model: ReturnType<typeof modelChoice>): TenantSettings {
  const settings = tenantFile(valueOrStored).parse({
    rooms: [],
    chat: { ...model, service: name },
    budget: { turns: ANY_NUMBER },
    limits: { question_bytes: 128 * KIB },
  });
  return { ...settings, guidance: `${guidanceMarker(name, name)}\n${JUDGE.method}`, skill_folders: {} };
}

function judgeService(name: string): Service {
  return {
    service: name,
    version: 1,
    responsibility: JUDGE.persona,
    composition: { parts: [JUDGE.persona], guidance_heading: "# How to grade", safety_tail: JUDGE.safety },
    capabilities: {
      records: "none",
      writes: "none",
      egress: "none",
      outreach: "none",
      runtime_tools: "none",
      append: "none",
    },
  };
}
