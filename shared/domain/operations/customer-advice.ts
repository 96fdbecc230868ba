// The gateway's advice is for its operator. A customer can change nothing in the gateway, so is told whom to ask.

import { type AlertCause, REMEDIES } from "./alerts.ts";

/** Empty if the gateway does not name its operator. */
export interface OperatorDetails {
  name?: string;
  contact?: string;
}

/** Causes that share a remedy need be named only once here, and below. */
const OPEN_TO_ANYBODY: AlertCause[] = [
  "stopped",
  "before-restore",
  "write-unknown",
  "append-unresolved",
  "lands-by-itself",
  "empty-repository",
  "unworkable-repository",
  "job-failed",
  "not-applied",
];

const customersRemedies = (operator: string): Partial<Record<AlertCause, string>> => ({
  "over-budget": `Wait for the budget's next period, or ask ${operator} to raise it.`,
  "no-credit": `Ask ${operator} to add credit.`,
  "too-long": "Change the question, and ask again.",
  "context-full": "Ask for less at a time.",
  "own-identity": `If a job was expected, tell ${operator}.`,
  "unprotected-branch": "Protect the default branch so that the bot cannot push to it, and ask again.",
});

export function whomToAsk({ name = "the operator", contact }: OperatorDetails): string {
  return contact ? `${name} (${contact})` : name;
}

export function forCustomer(text: string, customerOf: OperatorDetails): string {
  const operator = whomToAsk(customerOf);
  const instead = new Map(Object.values(REMEDIES).map((remedy) => [remedy, `Only ${operator} can put this right.`]));
  for (const cause of OPEN_TO_ANYBODY) instead.delete(REMEDIES[cause]);
  for (const [cause, own] of Object.entries(customersRemedies(operator)))
    instead.set(REMEDIES[cause as AlertCause], own);
  return [...instead].reduce((advice, [remedy, own]) => advice.replace(remedy, () => own), text);
}

/** `customerOf` is null for the operator. */
export function remedyFor(cause: AlertCause, customerOf: OperatorDetails | null): string {
  return customerOf ? forCustomer(REMEDIES[cause], customerOf) : REMEDIES[cause];
}
