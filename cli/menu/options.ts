import { InvalidArgumentError } from "commander";

export interface ReadOptions {
  dir: string;
  json?: boolean;
}

export const DIRECTORY = ["[dir]", "the deployment directory", "."] as const;
export const TENANT = ["<tenant>", "the tenant's name"] as const;
export const DIR_OPTION = ["--dir <dir>", "the deployment directory, whose .env counts", "."] as const;
export const JSON_OPTION = ["--json", "print JSON"] as const;
export const PUBLIC_URL = ["--public-url <url>", "point each Telegram bot's webhook at this address"] as const;

export function port(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 65_535) throw new InvalidArgumentError("Give a port from 0 to 65535.");
  return Number(text);
}

export function wholeNumber(text: string): number {
  if (!/^[1-9]\d*$/.test(text)) throw new InvalidArgumentError("Give a whole number above 0.");
  return Number(text);
}

export function dollars(text: string): number {
  if (!/^\d{1,9}(\.\d{1,6})?$/.test(text) || Number(text) === 0)
    throw new InvalidArgumentError("Give US dollars above 0, such as 20 or 2.50.");
  return Number(text);
}

export function moment(text: string): string {
  const [, day] = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d))?$/.exec(text) ?? [];
  if (!day || !new Date(day).toJSON()?.startsWith(day))
    throw new InvalidArgumentError("Give a date as 2027-01-31, or a time as 2027-01-31T09:00:00Z.");
  return text;
}

export function hours(text: string): number {
  if (!/^\d{1,4}(\.\d+)?$/.test(text)) throw new InvalidArgumentError("Give a number of hours, from 0 to 9999.");
  return Number(text);
}

export function minutes(text: string): number {
  if (!/^\d+$/.test(text) || Number(text) > 10_080) throw new InvalidArgumentError("Give minutes, from 0 to 10080.");
  return Number(text);
}
