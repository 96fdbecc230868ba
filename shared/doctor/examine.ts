import type { Outline, VenueLoad } from "../api/doctor-routes.ts";
import type { Page, ReplyOf } from "../api/route.ts";
import { type ReadingName, ROUTES, type Routes } from "../api/routes.ts";
import type { Plan } from "../config/plan.ts";
import { UNHEARD } from "../domain/operations/alerts.ts";
import { whomToAsk } from "../domain/operations/customer-advice.ts";
import {
  about,
  blocked,
  CHECKS,
  type Check,
  fail,
  judgeVenue,
  notReady,
  orPass,
  type Result,
  warn,
} from "../domain/operations/doctor.ts";
import { compareOutlines, outlinePlan, tenantSubject } from "./outlines.ts";

/** All that an examination is given of the admin API. It throws what went wrong. */
export interface GatewayReader {
  read(route: ReadingName, query: Record<string, unknown>): Promise<unknown>;
}

interface ExamScope {
  /** Only this tenant, and the channels and venues that it uses. */
  tenant?: string;
  publicUrl?: string;
  /** A directory to compare with. */
  plan?: Plan;
  onProgress?(tenants: number): void;
}

type List = "examineGateway" | "examineTenants" | "examineChannels" | "listResiduals";
type ItemOf<Name extends List> = ReplyOf<Routes[Name]>["items"][number];

/** Every check that needs a gateway. It does not throw: what could not be read is BLOCKED. */
export async function examine(gateway: GatewayReader, scope: ExamScope = {}): Promise<Result[]> {
  const { tenant, publicUrl, plan, onProgress } = scope;
  const common = await readAll(gateway, "examineGateway");
  if (common.failure) return unread(common, CHECKS, await adviceForCustomer(gateway));
  const [tenants, channels, ledger] = await Promise.all([
    readAll(gateway, "examineTenants", { tenant }, onProgress),
    readAll(gateway, "examineChannels", { tenant, public_url: publicUrl }),
    readAll(gateway, "listResiduals"),
  ]);

  const loads = tenants.items.flatMap((each) => each.loads);
  const inScope = common.items.filter(({ venue }) => !tenant || loads.some((load) => load.venue === venue?.name));
  const held = [...channels.items, ...inScope, ...tenants.items].map(({ outline }) => outline);
  const isWhole = !tenants.failure && !channels.failure;
  return [
    ...(plan && isWhole ? compareInScope(plan, held, tenant) : []),
    ...(!tenants.failure && tenants.items.length === 0 ? judgeAbsence(scope) : []),
    ...[...channels.items, ...tenants.items].flatMap(({ results }) => results),
    ...unread(channels, ["configuration", "identity", "webhook", "privacy"]),
    ...unread(tenants, [
      "configuration",
      "identity",
      "models",
      "prices",
      "confinement",
      "expiry",
      "runners",
      "progress",
    ]),
    ...(tenants.failure ? [] : judgeVenues(common.items, loads)),
    ...about("alarms", {
      alarms: orPass([common.items.some(({ is_unheard }) => is_unheard) && warn(UNHEARD.problem, UNHEARD.fix)]),
    }),
    ...(ledger.failure ? unread(ledger, ["ledger"]) : judgeRetiredTokens(ledger.items, tenant)),
  ];
}

interface Read<Item> {
  /** After a failure, those that came before it. */
  items: Item[];
  failure?: string;
}

async function readAll<Name extends List>(
  gateway: GatewayReader,
  name: Name,
  query: object = {},
  onPage?: (count: number) => void,
): Promise<Read<ItemOf<Name>>> {
  const items: ItemOf<Name>[] = [];
  try {
    for (let after: unknown; after !== null; ) {
      const reply = await gateway.read(name, { ...query, after });
      const page = ROUTES[name].reply.safeParse(reply).data as Page<ItemOf<Name>, unknown> | undefined;
      if (!page) return { items, failure: "The gateway's reply is not one that this release understands." };
      items.push(...page.items);
      after = page.next;
      if (after !== null) onPage?.(items.length);
    }
    return { items };
  } catch (error) {
    return { items, failure: (error as Error).message || "The gateway did not answer." };
  }
}

/** Nothing unless the token is a customer's, which may run no check. */
async function adviceForCustomer(gateway: GatewayReader): Promise<string | undefined> {
  const caller = ROUTES.whoAmI.reply.safeParse(await gateway.read("whoAmI", {}).catch(() => null)).data;
  if (!caller?.tenant) return undefined;
  return `Only ${whomToAsk(caller.operator ?? {})} can run these checks.`;
}

function unread(
  { failure }: Read<unknown>,
  checks: readonly Check[],
  fix = "Check TOLLGATE_URL and TOLLGATE_ADMIN_TOKEN, and that the gateway is up and of this release.",
): Result[] {
  if (!failure) return [];
  return checks.map((check) => ({ check, subject: "gateway", ...blocked(failure, fix) }));
}

function compareInScope(plan: Plan, held: Outline[], tenant: string | undefined): Result[] {
  if (!tenant) return compareOutlines(outlinePlan(plan), held);
  const subjects = new Set([tenantSubject(tenant), ...held.map(({ subject }) => subject)]);
  const written = outlinePlan({ ...plan, tenants: plan.tenants.filter(({ name }) => name === tenant) });
  return compareOutlines(
    written.filter(({ subject }) => subjects.has(subject)),
    held,
  );
}

function judgeAbsence({ tenant, plan }: ExamScope): Result[] {
  if (!tenant) return about("gateway", { progress: notReady("It has no tenants.", "Run `tollgate apply DIR`.") });
  const progress = plan?.tenants.some(({ name }) => name === tenant)
    ? notReady("It has not been provisioned.", `Run \`tollgate provision ${tenant}\`.`)
    : fail("The gateway has no such tenant.", "Check the name, or apply the directory that has it.");
  return about(tenantSubject(tenant), { progress });
}

/** A venue that no tenant uses needs no runner. */
function judgeVenues(common: ItemOf<"examineGateway">[], loads: VenueLoad[]): Result[] {
  const byVenue = Map.groupBy(loads, ({ venue }) => venue);
  return common.flatMap(({ outline, venue }) => {
    const own = venue && byVenue.get(venue.name);
    if (!venue || !own) return [];
    const sum = (key: Exclude<keyof VenueLoad, "venue">) => own.reduce((total, load) => total + load[key], 0);
    const load = { waiting: sum("waiting"), overdue: sum("overdue"), working: sum("working") };
    return about(outline.subject, { runners: judgeVenue(venue, load) });
  });
}

/** A warning, because a routine rotation leaves an entry for up to a year. `tollgate ledger` is the one that fails. */
function judgeRetiredTokens(entries: ItemOf<"listResiduals">[], only: string | undefined): Result[] {
  const risks = entries.filter(
    ({ tenant, classification }) => classification === "ACTIVE_RISK" && tenant === (only ?? tenant),
  );
  const ledger = risks.map(({ id, tenant, expires_at }) =>
    warn(
      `Retired token ${id}, of "${tenant}", may work until ${expires_at.slice(0, 10)}.`,
      `Change IronClaw's operator token (\`tollgate rotate member --help\`) and run \`tollgate ledger --probe\`, or run \`tollgate ledger waive ${id} --reason TEXT\`.`,
    ),
  );
  return about("ledger", { ledger: orPass(ledger) });
}
