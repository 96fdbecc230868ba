import type { AlertCause } from "./alerts.ts";

/** A tenant's numbers at the watchdog's last visit. None depends on the time, so an idle tenant's never change. */
export interface Figures {
  entries: number;
  open: number;
  parked: number;
  meteredTokens: number;
  meteredMicroUsd: number;
  unmeteredTurns: number;
  unmeteredMicroUsd: number;
  /** Only a prepaid tenant has one. */
  balanceMicroUsd?: number;
}

export interface Readings {
  tenants: { tenant: string; figures: Figures }[];
  standing: { about: string; cause: AlertCause }[];
  unsent: number;
}

type Sample = [labels: Record<string, string>, value: number];

/** Prometheus's text format, version 0.0.4. */
export function exposition({ tenants, standing, unsent }: Readings): string {
  const each = (figure: keyof Figures, unit = 1) =>
    tenants.flatMap(({ tenant, figures: { [figure]: value } }): Sample[] =>
      value === undefined ? [] : [[{ tenant }, value / unit]],
    );
  const alarms = standing.map(({ about, cause }): Sample => [{ about, cause }, 1]);
  return [
    family("entries_total", "Questions, commands and jobs admitted.", each("entries")),
    family("open_entries", "Entries that have not ended.", each("open")),
    family("parked_entries", "Entries that need an operator.", each("parked")),
    family("metered_tokens_total", "Tokens that runtimes reported.", each("meteredTokens")),
    family("metered_usd_total", "What those tokens cost.", each("meteredMicroUsd", 1e6)),
    // These fall when a runtime reports late.
    family("unmetered_entries", "Turns and jobs whose usage has not arrived.", each("unmeteredTurns")),
    family("unmetered_usd", "What was reserved for those.", each("unmeteredMicroUsd", 1e6)),
    family("balance_usd", "What is left of a prepaid tenant's credit.", each("balanceMicroUsd", 1e6)),
    family("alarm_standing", "1 for each cause of alert that stands.", alarms),
    family("unsent_alarms", "Alerts that a destination has yet to take.", [[{}, unsent]]),
  ].join("");
}

function family(suffix: string, help: string, samples: Sample[]): string {
  const name = `tollgate_${suffix}`;
  const lines = samples.map(([labels, value]) => {
    // A label is a configured name or a cause, which JSON quotes just as Prometheus does.
    const pairs = Object.entries(labels).map(([label, text]) => `${label}=${JSON.stringify(text)}`);
    return `${name}${pairs.length > 0 ? `{${pairs.join(",")}}` : ""} ${value}\n`;
  });
  return `# HELP ${name} ${help}\n# TYPE ${name} ${name.endsWith("_total") ? "counter" : "gauge"}\n${lines.join("")}`;
}
