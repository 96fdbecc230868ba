import * as z from "zod";
import { type AccountRecord, searchText, type VersionedRecord, versionOf } from "../domain/account.ts";
import { indexOfNames, namedAccounts, searchTerms } from "../domain/naming.ts";
import { type Absence, type BookView, choose, type RecordsQuery, type Selection } from "../domain/selection.ts";
import type { AppendResult, Note } from "../domain/sharing.ts";
import { type Answer, exchange } from "../outbound.ts";
import type { Probe } from "../runtimes/runtime.ts";
import { withTimeout } from "../timing.ts";
import { accountRecord } from "./format.ts";
import type { ServiceSettings } from "./settings.ts";
import type { RecordStore } from "./store.ts";

/** The service cuts its catalog here, and does not say when it has. */
const CATALOG_ROWS = 50;
const MOST_SEARCHES = 5;
const TRIES_WITHOUT_A_STAMP = 3;
const FAILURES_THAT_MEAN_DOWN = 3;

const ofOrg = z.object({ org: z.string() });
const catalog = z.object({ accounts: z.array(z.unknown()) });
const matches = z.object({ matches: z.array(z.unknown()) });
const listing = z.object({
  account_id: z.string().min(1),
  name: z.string().min(1),
  domain: z.unknown().optional(),
  updated_at: z.string().nullish().catch(null),
});
const receipt = z.object({ status: z.enum(["created", "replayed"]), activity_id: z.string() });
const failure = z.object({ error: z.string() });

type Listing = z.output<typeof listing>;

/** A token can be pointed at another org at any time, so this can come from any reply. */
class WrongOrg extends Error {}

export function accountService(settings: ServiceSettings): RecordStore {
  return {
    select: (query, waitMs) =>
      withTimeout(waitMs, (signal) => select(settings, query, signal)).catch((error) => ({
        state: error instanceof WrongOrg ? "wrong-org" : "unavailable",
      })),
    append: (note, waitMs) => withTimeout(waitMs, (signal) => append(settings, note, signal)),
  };
}

export async function probeAccountService(settings: ServiceSettings, signal: AbortSignal): Promise<Probe> {
  const answer = await exchange(`${settings.url}/list_accounts`, {
    headers: { "x-service-token": settings.credential },
    signal,
  });
  const org = answer?.status === 200 ? ofOrg.safeParse(answer.json).data?.org : undefined;
  if (org === settings.org) return { kind: "verified" };
  const fix = `Use the read token of the org "${settings.org}".`;
  if (org !== undefined)
    return { kind: "refused", problem: `The token belongs to the org ${JSON.stringify(org)}.`, fix };
  if (answer?.status === 401 || answer?.status === 403)
    return { kind: "refused", problem: "The account service does not accept the token.", fix };
  return {
    kind: "unreachable",
    problem: "The account service did not say whose the token is.",
    fix: "Check records.url and that it is up, then apply again.",
  };
}

async function select(settings: ServiceSettings, query: RecordsQuery, signal: AbortSignal): Promise<Selection> {
  const get: Get = (path) => read(settings, path, signal);
  const rows = catalog.parse((await get("/list_accounts"))?.json).accounts;
  const listCut = rows.length >= CATALOG_ROWS;
  const listed = new Map(listings(rows).map((row) => [row.account_id, row]));
  const badRows = rows.length - listed.size;
  if (listCut)
    for (const row of await findUnlisted(get, query.question))
      if (!listed.has(row.account_id)) listed.set(row.account_id, row);

  const names = indexOfNames(
    [...listed.values()].map(({ account_id, name, domain }) => ({ record_id: account_id, account: { name, domain } })),
  );
  const named = namedAccounts(query.question, names);
  // A note does not move the catalog's stamp, so whatever the thread holds has to be read again.
  const held = query.supplied.given.map(([id]) => id).filter((id) => listCut || listed.has(id));
  const wanted = new Set([...(named.length > 0 ? named : listed.keys()), ...held]);
  const { records, absences, failed } = await fetchRecords(get, wanted, listed, query.supplied.absences);

  const isListed = (id: string) => listed.has(id) || records.has(id) || failed.includes(id);
  const unread = [...absences.map(({ id }) => id), ...failed].filter((id) => listed.has(id)).length;
  const size = new Set([...listed.keys(), ...records.keys()]).size - unread;
  const choice = choose(
    viewOf(records, size, isListed),
    named.filter((id) => records.has(id)),
    query,
  );
  return {
    ...choice,
    state: "read",
    readAtMs: Date.now(),
    importedAtMs: null,
    absences,
    dropped: badRows + unread,
    listCut,
  };
}

type Get = (path: string) => Promise<Answer | null>;

/** Null unless the reply is the service's own, about our org. */
async function read(
  { url, credential, org }: ServiceSettings,
  path: string,
  signal: AbortSignal,
): Promise<Answer | null> {
  const answer = await exchange(url + path, { headers: { "x-service-token": credential }, signal });
  const named = ofOrg.safeParse(answer?.json).data?.org;
  if (named !== undefined && named !== org) throw new WrongOrg();
  return named === undefined ? null : answer;
}

function listings(rows: unknown[]): Listing[] {
  return rows.flatMap((row) => listing.safeParse(row).data ?? []);
}

/** Past the cut, an account can only be found by a part of its name. */
async function findUnlisted(get: Get, question: string): Promise<Listing[]> {
  const capitalised = searchTerms(question.match(/\p{Lu}\S+/gu)?.join(" ") ?? "");
  const found: Listing[] = [];
  for (const term of [...new Set([...capitalised, ...searchTerms(question)])].slice(0, MOST_SEARCHES)) {
    found.push(
      ...listings(
        matches.safeParse((await get(`/find_account?query=${encodeURIComponent(term)}`))?.json).data?.matches ?? [],
      ),
    );
  }
  return found;
}

/** One at a time, because a step has one connection. */
async function fetchRecords(get: Get, wanted: Set<string>, listed: Map<string, Listing>, known: Absence[]) {
  const stampOf = (id: string) => listed.get(id)?.updated_at ?? null;
  // An absence holds until the catalog's stamp moves, so that a repaired row comes back by itself.
  const absences = new Map(
    known.filter(({ id, stamp }) => listed.has(id) && stamp === stampOf(id)).map((absence) => [absence.id, absence]),
  );
  const records = new Map<string, VersionedRecord>();
  const failed: string[] = [];
  for (const id of wanted) {
    const before = absences.get(id);
    if (before && (before.stamp !== null || before.tries >= TRIES_WITHOUT_A_STAMP)) continue;
    const answer = await get(`/get_account_context?account_id=${encodeURIComponent(id)}`);
    const record = answer?.status === 200 ? accountRecord.safeParse(answer.json).data : undefined;
    absences.delete(id);
    if (record?.record_id === id) {
      records.set(id, { record, version: versionOf(record) });
    } else if (answer?.status === 200 || answer?.status === 404) {
      const cause = answer.status === 404 ? "record-missing" : "record-unreadable";
      if (listed.has(id)) absences.set(id, { id, cause, stamp: stampOf(id), tries: (before?.tries ?? 0) + 1 });
    } else if (failed.push(id) >= FAILURES_THAT_MEAN_DOWN && records.size === 0) {
      throw new Error("The account service is down");
    }
  }
  return { records, absences: [...absences.values()], failed };
}

function viewOf(records: Map<string, VersionedRecord>, size: number, isListed: (id: string) => boolean): BookView {
  const score = (record: AccountRecord, terms: string[]) => {
    const text = searchText(record).toLowerCase();
    return terms.filter((term) => text.includes(term)).length;
  };
  return {
    size,
    isListed,
    get: (id) => records.get(id) ?? null,
    version: (id) => records.get(id)?.version ?? null,
    firstIds: (limit) => [...records.keys()].slice(0, limit),
    search: (terms, limit) =>
      [...records]
        .map(([id, { record }]) => ({ id, score: score(record, terms) }))
        .filter((match) => match.score > 0)
        .sort((a, b) => b.score - a.score)
        .slice(0, limit)
        .map(({ id }) => id),
  };
}

async function append(
  { url, org, append_credential }: ServiceSettings,
  note: Note,
  signal: AbortSignal,
): Promise<AppendResult> {
  if (!append_credential) return { kind: "refused", cause: "append-refused" };
  const body = JSON.stringify({ ...note, expected_org: org });
  const answer = await exchange(`${url}/append_activity`, {
    headers: { "x-service-token": append_credential },
    body,
    signal,
  });
  if (!answer || answer.status === 429 || answer.status >= 500) return { kind: "unknown" };
  const named = ofOrg.safeParse(answer.json).data?.org;
  if (named !== undefined && named !== org) return { kind: "refused", cause: "records-wrong-org" };
  if (answer.status < 400) {
    return named === org && receipt.safeParse(answer.json).data?.activity_id === note.activity_id
      ? { kind: "appended" }
      : { kind: "unknown" };
  }
  const code = failure.safeParse(answer.json).data?.error;
  return {
    kind: "refused",
    cause: code === "unknown_account" ? "unknown-account" : code === "conflict" ? "append-conflict" : "append-refused",
  };
}
