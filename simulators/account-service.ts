import { z } from "zod";
import { Faults, HangUp } from "./faults.ts";
import { answerOrRefuse, parseJson, proxyPage, Refusal } from "./http.ts";
import { Timers } from "./timers.ts";

const routeFaults = ["html-500", "hang-up", "hang", "plain-401"] as const;
export const accountServiceFaults = {
  read: routeFaults,
  append: [...routeFaults, "store-then-hang-up", "503-unresolved", "store-then-503"],
} as const;
type AccountServiceFault = (typeof accountServiceFaults.append)[number];

const accountServiceRoutes = [
  "health",
  "ready",
  "list_accounts",
  "find_account",
  "get_account_context",
  "append_activity",
] as const;
type Route = (typeof accountServiceRoutes)[number];

const CATALOG_ROWS = 50;
const MATCH_ROWS = 10;
const SALES_COLUMNS = ["budget", "timeline", "decision_process", "economic_buyer", "stated_problem"];
const UNKNOWN_COLUMNS = Object.fromEntries(
  [
    "domain",
    "industry",
    "employees",
    "headquarters",
    "cloud",
    "current_tooling",
    "owner",
    "stage",
    "value_band",
    "facts",
  ]
    .concat(SALES_COLUMNS)
    .map((column) => [column, null]),
);

const textOfAtMost = (bytes: number) => z.string().refine((text) => text !== "" && Buffer.byteLength(text) <= bytes);
/** The keys are in the order that the server checks them. */
const appendRequest = z.object({
  activity_id: textOfAtMost(128).startsWith("share-", "activity_id_outside_shared_namespace"),
  account_id: textOfAtMost(128),
  occurred_at: z.iso.date(),
  body: textOfAtMost(8000),
  contributor: z.string().regex(/^[a-z0-9-]+$/),
  expected_org: textOfAtMost(128),
});

type Row = Record<string, unknown>;

export interface AccountRecord {
  record_id: string;
  account: Row & { name: string };
  contacts?: Row[];
  activities?: Row[];
}

interface Damage {
  /** The account stays in the catalog, whatever becomes of its record. */
  record?: "404" | "nameless" | "not-json";
  catalogRow?: "nameless" | "no-id";
}

type Appended = Omit<z.infer<typeof appendRequest>, "expected_org"> & { org: string; kind: "shared-note" };

interface ServiceRequest {
  route: Route;
  token: string | undefined;
  /** Undefined unless the token is of the kind that the route takes. */
  org: string | undefined;
  query: Record<string, string>;
  body: unknown;
}

type Stored = Required<AccountRecord> & { damage: Damage };

/** An account-record service that holds the books of several organisations. */
export class AccountServiceSimulator {
  readonly faults = new Faults<Route, AccountServiceFault>();
  /** Requests by route, refused ones too. */
  readonly calls = Object.fromEntries(accountServiceRoutes.map((route) => [route, 0])) as Record<Route, number>;
  readonly requests: ServiceRequest[] = [];
  /** The rows that were really written: no replay and no refusal is among them. */
  readonly appended: Appended[] = [];
  /** "database" leaves the server answering, with errors. True drops every connection. */
  down: boolean | "database" = false;
  omitUpdatedAt = false;
  /** How long the "hang" fault stays silent before it drops the connection. */
  hangMs = 90_000;

  readonly #timers = new Timers();
  readonly #books = new Map<string, Map<string, Stored>>();
  readonly #tokens = new Map<string, { org: string; appends: boolean }>();
  #issued = 0;
  #lastChangeAtMs = 0;

  fetch = (request: Request): Promise<Response> => answerOrRefuse(() => this.#handle(request));

  addOrg(org: string, records: AccountRecord[] = []): { readToken: string; appendToken: string } {
    this.#books.set(org, this.#books.get(org) ?? new Map());
    for (const record of records) this.putRecord(org, record);
    return { readToken: this.#issue(org, false), appendToken: this.#issue(org, true) };
  }

  repoint(token: string, org: string): void {
    const grant = this.#tokens.get(token);
    if (!grant) throw new Error("This token was never issued, or has been revoked");
    this.#book(org);
    grant.org = org;
  }

  revoke(token: string): void {
    this.#tokens.delete(token);
  }

  /** Adds the record, or replaces it whole. */
  putRecord(org: string, record: AccountRecord): void {
    const { record_id, account, contacts = [], activities = [] } = structuredClone(record);
    const blankContact = { title: null, engaged: null, notes: null };
    this.#book(org).set(record_id, {
      record_id,
      account: { account_id: record_id, ...UNKNOWN_COLUMNS, updated_at: this.#nextChangeTime(), ...account },
      contacts: contacts.map((row, index) => ({ contact_id: `${record_id}-C${index + 1}`, ...blankContact, ...row })),
      activities: activities.map((row) => ({ occurred_at: null, kind: null, contributor: null, ...row })),
      damage: {},
    });
  }

  /** Changes the account's columns, and moves `updated_at` unless that is one of them. */
  changeRecord(org: string, id: string, columns: Row): void {
    Object.assign(this.#record(org, id).account, { updated_at: this.#nextChangeTime() }, columns);
  }

  removeRecord(org: string, id: string): void {
    this.#book(org).delete(this.#record(org, id).record_id);
  }

  /** An empty `damage` heals the record. */
  damage(org: string, id: string, damage: Damage): void {
    this.#record(org, id).damage = damage;
  }

  stop(): void {
    this.#timers.clear();
  }

  async #handle(request: Request): Promise<Response> {
    const { pathname, searchParams } = new URL(request.url);
    const body = parseJson(await request.text());
    const route = accountServiceRoutes.find((name) => pathname.endsWith(`/${name}`));
    if (!route) return proxyPage(404, "Not Found");
    const appends = route === "append_activity";
    const token = request.headers.get("x-service-token") ?? undefined;
    const grant = this.#tokens.get(token ?? "");
    const org = grant?.appends === appends ? grant.org : undefined;
    const call = { route, token, org, query: Object.fromEntries(searchParams), body };
    this.calls[route]++;
    this.requests.push(call);

    if (this.down === true) throw new HangUp();
    if (request.method !== (appends ? "POST" : "GET")) return proxyPage(405, "Method Not Allowed");
    const answer = () => answerOrRefuse(() => this.#answer(call));
    const fault = this.faults.take(route, (fault) => appends || routeFaults.some((name) => name === fault));
    if (fault === "store-then-hang-up" || fault === "store-then-503") await answer();
    if (fault === "hang") await this.#timers.sleep(this.hangMs);
    switch (fault) {
      case "html-500":
        return serverError();
      case "plain-401":
        return new Response("Unauthorized", { status: 401 });
      case "hang":
      case "hang-up":
      case "store-then-hang-up":
        throw new HangUp();
      case "503-unresolved":
      case "store-then-503":
        throw refusal(503, { ok: false, error: "append_unresolved", ref: this.#ref() });
      default:
        return answer();
    }
  }

  #answer({ route, org, query, body }: ServiceRequest): Response {
    const ok = !this.down;
    if (route === "health") {
      if (!ok) throw refusal(500, { ok, error: "backend_unavailable", ref: this.#ref() });
      return Response.json({ ok });
    }
    if (route === "ready") {
      const state = { ok, schema_ready: ok, identity_ready: true, problems: ok ? [] : ["backend_unavailable"] };
      return Response.json({ ...state, expected_migrations: [], applied_migrations: [] }, { status: ok ? 200 : 503 });
    }
    if (org === undefined) throw refusal(401, { error: "unauthorized" });
    if (!ok) return serverError();
    if (route === "list_accounts") return this.#list(org);
    if (route === "find_account") return this.#find(org, required(query, "query"));
    if (route === "get_account_context") return this.#context(org, required(query, "account_id"));
    return this.#append(org, body);
  }

  #list(org: string): Response {
    const accounts = this.#byName(org)
      .slice(0, CATALOG_ROWS)
      .map(({ record_id, account, damage }) => ({
        account_id: damage.catalogRow === "no-id" ? undefined : record_id,
        name: damage.catalogRow === "nameless" ? null : account.name,
        domain: account.domain,
        updated_at: this.omitUpdatedAt ? undefined : account.updated_at,
      }));
    return Response.json({ ...provenance(org), count: accounts.length, accounts });
  }

  #find(org: string, query: string): Response {
    const matches = this.#byName(org)
      .filter(({ account }) => account.name.toLowerCase().includes(query.toLowerCase()))
      .slice(0, MATCH_ROWS)
      .map(({ record_id, account }) => ({ account_id: record_id, name: account.name, domain: account.domain }));
    return Response.json({ ...provenance(org), query, matches, match_count: matches.length });
  }

  #context(org: string, id: string): Response {
    const stored = this.#book(org).get(id);
    if (!stored || stored.damage.record === "404") {
      throw refusal(404, { ...provenance(org), account: null, found: false, account_id: id });
    }
    const { damage, account, ...record } = stored;
    const text = JSON.stringify({
      ...provenance(org),
      ...record,
      found: true,
      account: {
        ...account,
        ...(damage.record === "nameless" && { name: null }),
        ...(this.omitUpdatedAt && { updated_at: undefined }),
      },
      open_opportunities: [],
      missing_legacy: SALES_COLUMNS.filter((column) => !account[column]),
    });
    const headers = { "content-type": "application/json" };
    return new Response(damage.record === "not-json" ? text.slice(0, text.length / 2) : text, { headers });
  }

  #append(org: string, body: unknown): Response {
    const { expected_org, ...note } = parseAppend(body);
    const { account_id, ...activity } = note;
    const { activity_id } = activity;
    if (expected_org !== org) throw refusal(409, { error: "org_mismatch", org });
    const record = this.#book(org).get(account_id);
    if (!record) throw refusal(404, { error: "unknown_account", org, account_id });

    const kind = "shared-note";
    const receipt = { org, activity_id, account_id, kind };
    const earlier = this.appended.find((row) => row.org === org && row.activity_id === activity_id);
    if (earlier) {
      const fields = ["account_id", "occurred_at", "body", "contributor"] as const;
      const differing_field = fields.find((field) => earlier[field] !== note[field]);
      if (differing_field) throw refusal(409, { error: "conflict", org, activity_id, differing_field });
      return Response.json({ status: "replayed", ...receipt });
    }
    // As on the real server, `updated_at` stays where it was.
    record.activities.push({ ...activity, kind });
    this.appended.push({ org, ...note, kind });
    return Response.json({ status: "created", ...receipt }, { status: 201 });
  }

  #byName(org: string): Stored[] {
    return [...this.#book(org).values()].sort((a, b) => a.account.name.localeCompare(b.account.name, "en"));
  }

  #book(org: string): Map<string, Stored> {
    const book = this.#books.get(org);
    if (!book) throw new Error(`No such org: ${org}`);
    return book;
  }

  #record(org: string, id: string): Stored {
    const record = this.#book(org).get(id);
    if (!record) throw new Error(`No record ${id} in ${org}`);
    return record;
  }

  #issue(org: string, appends: boolean): string {
    const token = `simulated-${appends ? "append" : "read"}-token-${++this.#issued}`;
    this.#tokens.set(token, { org, appends });
    return token;
  }

  /** Rises even while the clock stands still. */
  #nextChangeTime(): string {
    this.#lastChangeAtMs = Math.max(this.#lastChangeAtMs + 1, Date.now());
    return timestamp(this.#lastChangeAtMs);
  }

  #ref(): string {
    return `ref-${this.requests.length}`;
  }
}

function parseAppend(body: unknown): z.infer<typeof appendRequest> {
  const parsed = appendRequest.safeParse(body);
  if (parsed.success) return parsed.data;
  const { path = [], message = "" } = parsed.error.issues[0] ?? {};
  throw refusal(400, { error: message.startsWith("activity_id_") ? message : `invalid_${String(path[0] ?? "body")}` });
}

function required(query: Record<string, string>, name: string): string {
  const value = query[name]?.trim();
  if (!value) throw refusal(400, { error: `missing_${name}` });
  return value;
}

function provenance(org: string) {
  return { source: "multiagency", retrieved_at: timestamp(Date.now()), org };
}

function timestamp(ms: number): string {
  return new Date(ms).toISOString().replace("Z", "000+00:00");
}

function refusal(status: number, body: object): Refusal {
  return new Refusal(Response.json(body, { status }));
}

function serverError(): Response {
  return proxyPage(500, "Internal Server Error");
}
