import * as z from "zod";
import { type Fault, GATEWAY_FILE } from "../../shared/config/faults.ts";
import { resolvedSecret } from "../../shared/config/fields.ts";
import { tenantFile } from "../../shared/config/files.ts";
import { typeFix } from "../../shared/config/type-fix.ts";
import { isJson } from "../../shared/domain/util/text.ts";

export type Table = Record<string, unknown>;

const { language, chat, budget, billing, limits, records } = tenantFile(resolvedSecret).shape;
const [builtin] = records.unwrap().options;

/** Whatever belongs to one tenant alone has no default: rooms, credentials, contributors, schedules. */
export const shareable = z.strictObject({
  language,
  chat: chat.unwrap().omit({ credential: true }).partial().optional(),
  budget,
  billing,
  limits,
  records: builtin.omit({ contributors: true }).optional(),
});

/** Checked here, so that a fault is reported where it was written. It comes out as written, with nothing filled in. */
export const defaultsSchema = z
  .record(z.string(), z.unknown())
  .superRefine((table, context) => {
    for (const issue of shareable.safeParse(table, { reportInput: true, error: typeFix }).error?.issues ?? [])
      context.addIssue({ ...issue });
  })
  .default({});

/** Tables merge key by key, and the tenant's value wins. */
export function withDefaults(own: Table, defaults: Table): Table {
  const differs = (path: string) => {
    const [ours, theirs] = [valueAt(own, path), valueAt(defaults, path)];
    return ours !== undefined && theirs !== undefined && ours !== theirs;
  };
  // What was said of one store, or one runtime's model, means nothing to another.
  const inherited = { ...defaults };
  if (differs("records.store")) delete inherited.records;
  // Nor should a tenant that chose its own server have its questions sent to another unasked.
  if (differs("chat.runtime"))
    inherited.chat = { ...(defaults.chat as Table), model: undefined, fallback: undefined, transcription: undefined };
  if (own.jobs && !own.chat) {
    delete inherited.chat;
    delete inherited.records;
  }
  const merged = merge(own, inherited);
  if (own.records === false) delete merged.records;
  if (own.billing === false) delete merged.billing;
  return merged;
}

/** Moves a fault in a value that its tenant only inherited to where that value was written. */
export function atItsSource(fault: Fault, own: Table | undefined, defaults: Table): Fault {
  if (!own || valueAt(own, fault.key) !== undefined || valueAt(defaults, fault.key) === undefined) return fault;
  const fix = fault.key === "records" ? `${fault.fix} Or write records = false in ${fault.file}.` : fault.fix;
  return { ...fault, file: GATEWAY_FILE, key: `defaults.${fault.key}`, fix };
}

/** While tollgate.toml has faults, nobody knows whether [defaults] supplies these. */
export function mayBeInherited({ key, problem }: Fault): boolean {
  return /^(chat|chat\.(service|runtime)|records\.store)$/.test(key) && problem.startsWith("It is missing");
}

function merge(own: Table, defaults: Table): Table {
  const merged = new Map(Object.entries(defaults));
  for (const [key, value] of Object.entries(own)) {
    const inherited = merged.get(key);
    merged.set(key, isJson(value) && isJson(inherited) ? merge(value, inherited) : value);
  }
  return Object.fromEntries(merged);
}

export function valueAt(table: Table, path: string): unknown {
  return path.split(".").reduce<unknown>((value, key) => (isJson(value) ? value[key] : undefined), table);
}
