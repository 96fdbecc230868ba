import { digest } from "../util/digest.ts";
import { quotedBytes } from "../util/text.ts";

/** The fields that have a place of their own, in the order that a model is shown them. Any other is a fact. */
export const ACCOUNT_FIELDS = [
  "domain",
  "industry",
  "employees",
  "headquarters",
  "owner",
  "stage",
  "value_band",
  "stated_problem",
  "current_tooling",
  "cloud",
  "budget",
  "timeline",
  "decision_process",
  "economic_buyer",
  "updated_at",
] as const;
type AccountField = (typeof ACCOUNT_FIELDS)[number];

export const SHARED_NOTE = "shared-note";

interface Contact {
  name: string;
  title?: string;
  engaged?: boolean;
  notes?: string;
}

export interface Activity {
  activity_id: string;
  occurred_at?: string;
  kind?: string;
  body: string;
  contributor?: string;
}

/** What is not known is left out, so that two spellings of one record are equal. */
export interface AccountRecord {
  record_id: string;
  account: { name: string; facts?: Record<string, unknown> } & Partial<Record<AccountField, unknown>>;
  contacts: Contact[];
  activities: Activity[];
}

export interface VersionedRecord {
  record: AccountRecord;
  version: string;
}

/** From the content, because a store's own timestamp does not move when a note is added. */
export function versionOf(record: AccountRecord): string {
  return digest(record).slice(0, 16);
}

/** A spreadsheet's "Renewal Date" is the guidance's "renewal_date". */
export function fieldKey(label: string): string {
  return (
    label
      .normalize("NFKC")
      .toLowerCase()
      .match(/[\p{L}\p{M}\p{N}]+/gu)
      ?.join("_") ?? ""
  );
}

/** Oldest first, and the undated last. */
export function inOrder(activities: Activity[]): Activity[] {
  const place = ({ occurred_at, activity_id }: Activity) => `${occurred_at ?? "\uffff"} ${activity_id}`;
  return activities.toSorted((a, b) => (place(a) < place(b) ? -1 : Number(place(a) > place(b))));
}

/** A record as a model is shown it. One that is too large loses its oldest activities, and says how many. */
export function present(
  { record_id, account, contacts, activities }: AccountRecord,
  declared: string[],
  maxBytes: number,
): object {
  const { facts = {}, ...fields } = account;
  const declaredKeys = declared.map(fieldKey);
  const rank = (name: string) => declaredKeys.indexOf(fieldKey(name)) + 1 || declared.length + 1;
  const ordered = Object.entries(facts).sort(([a], [b]) => rank(a) - rank(b));
  const known = new Set([...Object.keys(fields), ...Object.keys(facts)].map(fieldKey));
  const unknown = declared.filter((name) => !known.has(fieldKey(name)));
  const shown = {
    account_id: record_id,
    ...fields,
    facts: ordered.length > 0 ? Object.fromEntries(ordered) : undefined,
    not_known: unknown.length > 0 ? unknown : undefined,
    contacts: contacts.length > 0 ? contacts : undefined,
  };

  let spareBytes = maxBytes - quotedBytes(shown);
  const history = inOrder(activities).map(({ activity_id, ...activity }) => activity);
  const leftOut =
    history.findLastIndex((activity) => {
      spareBytes -= quotedBytes(activity);
      return spareBytes < 0;
    }) + 1;
  return {
    ...shown,
    older_activities_left_out: leftOut || undefined,
    activities: history.length > leftOut ? history.slice(leftOut) : undefined,
  };
}

/** Its values without their labels, which every record shares, or its timestamp, which any number would match. */
export function searchText({ record_id, account, contacts, activities }: AccountRecord): string {
  const values = (value: unknown): unknown[] =>
    typeof value === "object" && value !== null ? Object.values(value).flatMap(values) : [value];
  return [record_id, ...values([{ ...account, updated_at: [] }, contacts]), ...activities.map(({ body }) => body)].join(
    " ",
  );
}
