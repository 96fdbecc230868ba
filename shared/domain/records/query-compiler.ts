// Turns a query into one SELECT. Every name in it comes from the book's own tables, and every value is a parameter.

import { fieldKey } from "./account.ts";
import { type Cell, readCell } from "./cells.ts";
import { type Condition, type Query, QueryRefusal, type Total } from "./query.ts";
import { spellingsOf } from "./spelling.ts";
import { ACCOUNTS, type Column, columnKey, DOUBTS, idLabelsOf, singular, type Table } from "./tables.ts";

/** Each of either reads a whole table, and a query holds up its book while it runs. */
const MOST_JOINS = 6;
const MOST_SUBQUERIES = 4;
const MOST_COLUMNS_SHOWN = 60;
/** Each takes a level of the 100 that an expression may have. */
const MOST_LETTERS_FOLDED = 40;
const MOST_NAMES_LISTED = 100;

/** Gives other texts to look for if the column has none like these, and else null. */
export type Respell = (table: Table, column: Column, texts: string[], isPart: boolean) => string[] | null;

export interface Compiled {
  table: Table;
  /** Its rows hold the values of `columns`, then an id for each of `identified`, then the keys that they are in order of. */
  select: string;
  /** Counts all the rows or groups that match. */
  count: string;
  parameters: Cell[];
  columns: string[];
  /** The tables whose rows are shown one by one. */
  identified: Table[];
  /** The tables that went into groups and totals. */
  summarised: Table[];
  notes: string[];
}

/** A table, as one SELECT knows it. */
interface Source {
  table: Table;
  alias: string;
}

/** Something that can be shown, compared and sorted. */
interface Term {
  name: string;
  type: Column["type"];
  sql: string;
  /** Null for a total, or a part of a date. */
  of: { source: Source; column: Column } | null;
}

const literal = (text: string) => `'${text.replaceAll("'", "''")}'`;
const quoted = (text: string) => JSON.stringify(text);

function listed(names: string[]): string {
  const more = names.length - MOST_NAMES_LISTED;
  return names.slice(0, MOST_NAMES_LISTED).join(", ") + (more > 0 ? ` and ${more} more` : "");
}

export const rowsOf = (table: Table, alias: string) => `rows AS ${alias} WHERE ${isOf(table, alias)}`;
const isOf = (table: Table, alias: string) => `${alias}.table_name = ${literal(table.name)}`;

/** A cell as it was written. */
export function cellTextSql(table: Table, column: string, alias: string): string {
  return column === table.idColumn ? `${alias}.id` : `CAST(${alias}.cells ->> ${literal(`$."${column}"`)} AS TEXT)`;
}

export function readingOf({ name, notation }: Column, alias: string): string {
  return `(${alias}.readings ->> ${literal(`$.${notation}."${name}"`)})`;
}

/** Ids that differ in case are different rows. No other text is told apart by it. */
export function isId({ idColumn }: Table, { name, link }: Column): boolean {
  return name === idColumn || (link !== null && /ids?$/.test(name));
}

/** SQLite's `lower` knows only ASCII, so the other capitals of this text are lowered one by one. */
export function containing(sql: string, text: string, parameter: string): string {
  const letters = [...new Set(text.toLowerCase())].filter((letter) => letter > "~" && letter !== letter.toUpperCase());
  const lowered = letters
    .filter((letter) => [...letter.toUpperCase()].length === 1)
    .slice(0, MOST_LETTERS_FOLDED)
    .reduce(
      (inner, letter) => `replace(${inner}, ${literal(letter.toUpperCase())}, ${literal(letter)})`,
      `lower(${sql})`,
    );
  return `instr(${lowered}, ${parameter}) > 0`;
}

function spelt<Item extends { name: string }>(items: Item[], written: string): Item | undefined {
  const key = columnKey(written);
  const find = (wanted?: string) => items.find(({ name }) => name === wanted);
  const names = items.map(({ name }) => name);
  return find(key) ?? find(spellingsOf([key], names, "whole")[0]?.meant[0]);
}

function tableNamed(tables: Table[], written: string): Table | undefined {
  return tables.find(({ name }) => singular(name) === fieldKey(written)) ?? spelt(tables, written);
}

function columnNamed(table: Table, written: string): Column | undefined {
  const key = columnKey(written);
  const isIdLabel = ["id", "record_id", ...idLabelsOf(table.name)].includes(key);
  const isNameLabel = ["name", singular(table.name), `${singular(table.name)}_name`].includes(key);
  const alias = isIdLabel ? table.idColumn : isNameLabel && table.nameColumn;
  const find = (wanted: unknown) => table.columns.find(({ name }) => name === wanted);
  return find(key) ?? find(alias) ?? spelt(table.columns, written);
}

/** The FROM of one SELECT. It joins only from a row to the one row that it links to, so that no row is counted twice. */
class From {
  readonly base: Source;
  readonly #tables: Table[];
  readonly #joins = new Map<string, Source & { sql: string }>();

  constructor(tables: Table[], table: Table, alias: string) {
    this.#tables = tables;
    this.base = { table, alias };
  }

  get sources(): Source[] {
    return [this.base, ...this.#joins.values()];
  }

  sql(conditions: string[]): string {
    const { table, alias } = this.base;
    const joins = [...this.#joins.values()].map((join) => join.sql).join("");
    return `FROM rows AS ${alias}${joins} WHERE ${[isOf(table, alias), ...conditions].join(" AND ")}`;
  }

  /** For each table that this one leads to, nearest first, the links that lead there. */
  get routes(): Map<Table, Column[]> {
    const routes = new Map([[this.base.table, [] as Column[]]]);
    for (const [table, route] of routes) {
      for (const column of table.columns) {
        const next = this.#tables.find(({ name }) => name === column.link?.table);
        if (next && !routes.has(next)) routes.set(next, [...route, column]);
      }
    }
    return routes;
  }

  follow(route: Column[]): Source {
    return route.reduce((source, column) => this.#join(source, column), this.base);
  }

  #join(from: Source, { name, link }: Column): Source {
    const key = `${from.alias}.${name}`;
    const joined = this.#joins.get(key);
    if (joined) return joined;
    const table = this.#tables.find((each) => each.name === link?.table);
    if (!table || !link) throw new TypeError("A route holds only links");
    if (this.#joins.size === MOST_JOINS)
      throw new QueryRefusal("bad-arguments", `A query follows ${MOST_JOINS} links at most.`);

    const alias = `${this.base.alias}_${this.#joins.size}`;
    const held = cellTextSql(from.table, name, from.alias);
    const join = (id: string) => ` LEFT JOIN rows AS ${alias} ON ${isOf(table, alias)} AND ${alias}.id = ${id}`;
    // A name that two rows share links to neither.
    const names = `SELECT lower(${cellTextSql(table, link.column, "named")}) AS name, min(id) AS id FROM ${rowsOf(table, "named")} GROUP BY 1 HAVING count(*) = 1`;
    const sql =
      link.column === table.idColumn
        ? join(held)
        : ` LEFT JOIN (${names}) AS ${alias}n ON ${alias}n.name = lower(${held})${join(`${alias}n.id`)}`;
    this.#joins.set(key, { table, alias, sql });
    return { table, alias };
  }
}

const PERIODS: Record<string, (date: string) => string> = {
  year: (date) => `substr(${date}, 1, 4)`,
  quarter: (date) => `(substr(${date}, 1, 4) || '-Q' || ((substr(${date}, 6, 2) + 2) / 3))`,
  month: (date) => `substr(${date}, 1, 7)`,
  day: (date) => `substr(${date}, 1, 10)`,
};
const IN_PERIOD = /^(year|quarter|month|day)\((.+)\)$/i;
const OPPOSITES: Partial<Record<Condition["is"], Condition["is"]>> = {
  "!=": "=",
  "not in": "in",
  "not contains": "contains",
};

export function compile(query: Query, tables: Table[], respell: Respell): Compiled {
  return new Compiler(query, tables, respell).compile();
}

class Compiler {
  readonly #query: Query;
  readonly #tables: Table[];
  readonly #respell: Respell;
  readonly #from: From;
  readonly #parameters: Cell[] = [];
  readonly #notes = new Set<string>();
  #subqueries = 0;

  constructor(query: Query, tables: Table[], respell: Respell) {
    this.#query = query;
    this.#tables = tables;
    this.#respell = respell;
    const only = tables.length === 1 ? tables[0]?.name : undefined;
    this.#from = new From(tables, this.#table(query.table ?? only ?? ACCOUNTS), "t");
  }

  compile(): Compiled {
    const { group_by, totals, having } = this.#query;
    const conditions = this.#conditions();
    const isSummary = group_by.length + totals.length + having.length > 0;
    const compiled = isSummary ? this.#summary(conditions) : this.#listing(conditions);
    return { ...compiled, table: this.#from.base.table, parameters: this.#parameters, notes: [...this.#notes] };
  }

  #listing(conditions: string[]) {
    const { columns, order_by } = this.#query;
    const from = this.#from;
    const count = `SELECT count(*) ${from.sql(conditions)}`;
    const all = from.base.table.columns.map(({ name }) => name);
    if (columns.length === 0 && all.length > MOST_COLUMNS_SHOWN)
      this.#notes.add(
        `Only the first ${MOST_COLUMNS_SHOWN} of ${all.length} columns are shown. Name others in "columns".`,
      );
    const shown = (columns.length > 0 ? columns : all.slice(0, MOST_COLUMNS_SHOWN)).map((name) =>
      this.#term(name, from),
    );
    const keys = order_by.map(({ column }) => this.#ordered(this.#counted(this.#term(column, from))));
    const { sources } = from;
    const selected = [...shown.map(asShown), ...sources.map(({ alias }) => `${alias}.id`), ...keys.map(collated)];
    const order = [...this.#order(keys), "t.id"];
    return {
      select: `SELECT ${selected.join(", ")} ${from.sql(conditions)} ORDER BY ${order.join(", ")}`,
      count,
      columns: shown.map(({ name }) => name),
      identified: sources.map(({ table }) => table),
      summarised: [],
    };
  }

  #summary(conditions: string[]) {
    const { group_by, totals, having, order_by, columns } = this.#query;
    const from = this.#from;
    const groups = group_by.map((name) => this.#counted(this.#term(name, from)));
    const wanted = totals.length > 0 ? totals : [{ of: "count" } as const];
    const sums = wanted.map((total) => this.#total(total));
    const shown = [...groups, ...sums];
    if (columns.length > 0) this.#notes.add('"columns" has no effect beside groups and totals.');

    const outcome = (written: string): Term => {
      const key = fieldKey(written);
      const only = (is: (total: Total) => boolean) => {
        const found = sums.filter((_, index) => is(wanted[index] as Total));
        return found.length === 1 ? found[0] : undefined;
      };
      const found =
        shown.find(({ name }) => fieldKey(name) === key) ??
        groups[group_by.indexOf(written)] ??
        only(({ of, column = "" }) => [of, fieldKey(column), fieldKey(`${of} ${column}`)].includes(key)) ??
        only(() => key === "total");
      if (found) return found;
      const names = listed(shown.map(({ name }) => name));
      throw new QueryRefusal("unknown-column", `The result has no column ${quoted(written)}. It has: ${names}.`);
    };
    const kept = having.map((condition) => this.#holds({ ...outcome(condition.column), of: null }, condition));
    const keys = order_by.map(({ column }) => this.#ordered(outcome(column)));
    const body = [
      from.sql(conditions),
      groups.length > 0 ? `GROUP BY ${groups.map(collated).join(", ")}` : "",
      kept.length > 0 ? `HAVING ${kept.join(" AND ")}` : "",
    ].join(" ");
    const order = [...this.#order(keys), ...groups.map(collated)];
    const selected = [...groups.map(collated), ...sums.map(({ sql }) => sql), ...keys.map(collated)];
    return {
      select: `SELECT ${selected.join(", ")} ${body}${order.length > 0 ? ` ORDER BY ${order.join(", ")}` : ""}`,
      count: `SELECT count(*) FROM (SELECT count(*) ${body})`,
      columns: shown.map(({ name }) => name),
      identified: [],
      summarised: from.sources.map(({ table }) => table),
    };
  }

  #order(keys: Term[]): string[] {
    return keys.map(
      (key, at) => `${collated(key)} ${this.#query.order_by[at]?.descending ? "DESC" : "ASC"} NULLS LAST`,
    );
  }

  #total({ of, column }: Total): Term {
    if (!column || column === "*") {
      if (of === "count") return { name: of, type: "number", sql: "count(*)", of: null };
      throw new QueryRefusal("bad-arguments", `The total ${quoted(of)} needs a column.`);
    }
    const term = this.#counted(this.#term(column, this.#from));
    const total = (sql: string, type: Term["type"] = "number") => ({ name: `${of}_${term.name}`, type, sql, of: null });
    if (of === "count") return total(`count(${term.sql})`);
    if (of === "count_distinct") return total(`count(DISTINCT ${collated(term)})`);
    if (of === "min" || of === "max") return total(`${of}(${collated(this.#ordered(term))})`, term.type);
    if (this.#ordered(term).type !== "number") {
      const { table } = term.of?.source ?? this.#from.base;
      const numbers = table.columns.filter(({ type }) => type === "number").map(({ name }) => name);
      throw new QueryRefusal("wrong-type", `${term.name} is not a number. These are: ${listed(numbers) || "none"}.`);
    }
    if (term.of && term.of.source.alias !== this.#from.base.alias)
      this.#notes.add(`${term.name} is counted once for each row of ${this.#from.base.table.name} that links to it.`);
    // As a real number, since a sum of integers can overflow.
    return total(`${of}(${term.sql} + 0.0)`);
  }

  /** Conditions on a table that has many rows for each of these must all hold of one of those rows. */
  #conditions(): string[] {
    const { where, any, without } = this.#query;
    const unwanted = without.map((name) => this.#table(name));
    const others = new Map<Table, Condition[]>(unwanted.map((table) => [table, []]));
    const own: string[] = [];
    for (const condition of where) {
      const many = this.#manyIn(condition.column);
      if (many) others.set(many, [...(others.get(many) ?? []), condition]);
      else own.push(this.#condition(condition, this.#from));
    }
    for (const [table, conditions] of others) {
      const has = this.#has(table, conditions);
      own.push(unwanted.includes(table) ? not(has) : has);
    }
    const either = any.map((condition) => {
      const many = this.#manyIn(condition.column);
      return many ? this.#has(many, [condition]) : this.#condition(condition, this.#from);
    });
    return either.length > 0 ? [...own, `(${either.join(" OR ")})`] : own;
  }

  /** The table that a name begins with, if no link leads there. */
  #manyIn(written: string): Table | undefined {
    const [prefix] = this.#split(IN_PERIOD.exec(written)?.[2] ?? written, this.#from);
    const table = prefix !== null && !this.#linkNamed(prefix, this.#from) ? this.#table(prefix) : undefined;
    return table && !this.#from.routes.has(table) ? table : undefined;
  }

  #has(table: Table, conditions: Condition[]): string {
    if (++this.#subqueries > MOST_SUBQUERIES)
      throw new QueryRefusal(
        "bad-arguments",
        `A query looks into ${MOST_SUBQUERIES} other tables at most. Each condition of "any" counts.`,
      );
    const from = new From(this.#tables, table, "m");
    const [ours, theirs] = [this.#from.routes, from.routes];
    const common = [...ours.keys()].find((each) => theirs.has(each));
    const base = this.#from.base.table.name;
    if (!common) throw new QueryRefusal("unknown-table", `No column links ${table.name} with ${base}.`);
    const ourRow = this.#from.follow(ours.get(common) ?? []);
    if (common === table) return `${ourRow.alias}.id IS NOT NULL`;
    const theirRow = from.follow(theirs.get(common) ?? []);
    const held = conditions.map((condition) => this.#condition(condition, from));
    return `${ourRow.alias}.id IN (SELECT ${theirRow.alias}.id ${from.sql(held)})`;
  }

  #condition(condition: Condition, from: From): string {
    return this.#holds(this.#term(condition.column, from), condition);
  }

  #holds(term: Term, { is, value }: Pick<Condition, "is" | "value">): string {
    const opposite = OPPOSITES[is];
    if (opposite) return not(this.#holds(term, { is: opposite, value }));
    const values = [value].flat();
    const given = values.filter((each) => each !== null && each !== "").map((each) => each as Cell | boolean);
    if (is === "=" || is === "in") {
      const isEmpty = given.length < values.length ? ` OR ${term.sql} IS NULL` : "";
      return `(${this.#isAmong(this.#counted(term), given)}${isEmpty})`;
    }
    const [one] = given;
    if (one === undefined || values.length > 1)
      throw new QueryRefusal("bad-arguments", `${quoted(is)} on ${term.name} needs one value that is not empty.`);
    if (is === "contains") return this.#contains(term, String(one));
    const compared = this.#value(this.#ordered(this.#counted(term)), one);
    return `${comparable(term, compared)} ${is} ${this.#bind(compared)}`;
  }

  #isAmong(term: Term, given: (Cell | boolean)[]): string {
    const values = given.map((each) => this.#value(term, each));
    const respelt =
      term.type === "text" && term.of && this.#respell(term.of.source.table, term.of.column, values.map(String), false);
    const alike = Map.groupBy(respelt || values, (each) => comparable(term, each));
    if (alike.size > 1) throw new QueryRefusal("bad-arguments", `Write the dates for ${term.name} in one form.`);
    const [sql, among] = [...alike][0] ?? [term.sql, []];
    return this.#among(sql, among);
  }

  #among(sql: string, values: Cell[]): string {
    const [one, ...others] = values;
    if (one !== undefined && others.length === 0) return `${sql} = ${this.#bind(one)}`;
    return `${sql} IN (SELECT value FROM json_each(${this.#bind(JSON.stringify(values))}))`;
  }

  #contains(term: Term, text: string): string {
    const { of } = term;
    const respelt = of && term.type === "text" && this.#respell(of.source.table, of.column, [text], true);
    return respelt ? this.#among(term.sql, respelt) : containing(asShown(term), text, this.#bind(text.toLowerCase()));
  }

  #value({ name, type }: Term, value: Cell | boolean): Cell {
    const text = String(value).trim();
    if (type === "text") return text;
    if (type === "number" && /^[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d{1,2})?$/i.test(text)) return Number(text);
    if (type === "date" && /^\d{4}(-(0[1-9]|1[0-2]))?$/.test(text)) return text;
    const reading = type === "date" && /^\d{4}-\d\d-\d\d/.test(text) ? readCell(text) : null;
    if (reading?.kind === "date" && reading.day)
      return text.length > 10 ? `${reading.day}${MIDNIGHT}`.slice(0, 19) : text;
    const form = type === "date" ? "a day of the calendar, like 2027-01-31" : "a plain decimal, like 1234.5";
    throw new QueryRefusal("wrong-type", `${name} is a ${type}, and ${quoted(text)} is not. Write ${form}.`);
  }

  #bind(value: Cell): string {
    return `?${this.#parameters.push(value)}`;
  }

  /** Says how many cells a term leaves out. */
  #counted(term: Term): Term {
    const { column, source } = term.of ?? {};
    if (column?.unreadable && source)
      this.#notes.add(
        `In ${column.unreadable} of all ${source.table.name}, ${column.name} is not a ${column.type} and counts as empty.`,
      );
    return term;
  }

  /** Dates and numbers that are held as text would be put in the order of their letters, and look right. */
  #ordered(term: Term): Term {
    const doubt = term.of?.column.doubt;
    if (!doubt) return term;
    const remedy = doubt === "units" ? "give each its own column" : `set records.${doubt}`;
    throw new QueryRefusal(
      "wrong-type",
      `${term.name} is held as text, since ${DOUBTS[doubt]}. It cannot be compared, sorted or totalled until the operator imports it again. They must first ${remedy}.`,
    );
  }

  #term(written: string, from: From): Term {
    const [, period = "", inner] = IN_PERIOD.exec(written) ?? [];
    const inPeriod = PERIODS[period.toLowerCase()];
    if (!inPeriod || !inner) return this.#column(written, from);
    const { name, type, sql } = this.#ordered(this.#counted(this.#column(inner, from)));
    if (type !== "date") throw new QueryRefusal("wrong-type", `${period}() needs a date, and ${name} is ${type}.`);
    return { name: `${period}(${name})`, type: "text", sql: inPeriod(sql), of: null };
  }

  #column(written: string, from: From): Term {
    const [prefix, rest] = this.#split(written, from);
    const source = prefix === null ? from.base : from.follow(this.#route(prefix, from));
    const { table, alias } = source;
    const column = columnNamed(table, rest);
    if (!column) {
      const elsewhere = this.#tables.filter(({ columns }) => columns.some(({ name }) => name === columnKey(rest)));
      const hint = elsewhere.map(({ name }) => ` There is ${name}.${columnKey(rest)}.`).join("");
      const names = listed(table.columns.map(({ name }) => name));
      throw new QueryRefusal("unknown-column", `${table.name} has no column ${quoted(rest)}. It has: ${names}.${hint}`);
    }
    return {
      name: alias === from.base.alias ? column.name : `${fieldKey(prefix ?? "")}.${column.name}`,
      type: column.type,
      sql: column.notation ? readingOf(column, alias) : cellTextSql(table, column.name, alias),
      of: { source, column },
    };
  }

  /** A label such as "No. of seats" has a dot of its own. */
  #split(written: string, from: From): [prefix: string | null, column: string] {
    const dot = written.indexOf(".");
    const isOwn = /\.(\s|$)/.test(written) && from.base.table.columns.some(({ name }) => name === columnKey(written));
    return dot < 1 || isOwn ? [null, written] : [written.slice(0, dot), written.slice(dot + 1)];
  }

  #linkNamed(prefix: string, from: From): Column | undefined {
    return from.base.table.columns.find(({ name, link }) => link && name === columnKey(prefix));
  }

  /** Through a column that links, or to a table by the shortest way. */
  #route(prefix: string, from: From): Column[] {
    const link = this.#linkNamed(prefix, from);
    if (link) return [link];
    const [table, base] = [this.#table(prefix), from.base.table.name];
    const route = from.routes.get(table);
    if (route) return route;
    throw new QueryRefusal(
      "unknown-column",
      `A row of ${base} links to no one row of ${table.name}. To show, group or total both, query ${table.name} and write ${base}.COLUMN.`,
    );
  }

  #table(written: string): Table {
    const table = tableNamed(this.#tables, written);
    if (table) return table;
    const names = listed(this.#tables.map(({ name }) => name));
    throw new QueryRefusal(
      "unknown-table",
      names ? `There is no table ${quoted(written)}. There are: ${names}.` : "No records have been imported.",
    );
  }
}

const MIDNIGHT = "T00:00:00";

/** An empty cell is not Contoso, so "not Contoso" keeps it. */
const not = (condition: string) => `(${condition}) IS NOT TRUE`;

function collated({ sql, type, of }: Term): string {
  return type === "text" && !(of && isId(of.source.table, of.column)) ? `${sql} COLLATE NOCASE` : sql;
}

/** A date is compared as finely as the value is written, so that 2027-02 is all of February. */
function comparable(term: Term, value: Cell): string {
  return term.type === "date" ? `substr(${term.sql} || '${MIDNIGHT}', 1, ${String(value).length})` : collated(term);
}

/** A cell that is not of its column's type is shown as it was written. */
function asShown({ sql, of }: Term): string {
  return of?.column.unreadable
    ? `ifnull(${sql}, ${cellTextSql(of.source.table, of.column.name, of.source.alias)})`
    : sql;
}
