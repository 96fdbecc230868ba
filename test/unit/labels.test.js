import { expect, it, onTestFinished, vi } from "vitest";
import { printEntries } from "../../cli/terminal/output.ts";
import { words } from "../../console/wording.ts";
import { REMEDIES } from "../../shared/domain/operations/alerts.ts";
import { CHECKS } from "../../shared/domain/operations/doctor.ts";
import { sentenceFor } from "../../shared/domain/operations/explanation.ts";
import { DEPARTURE, STAGES } from "../../shared/domain/tenancy/stages.ts";

const PRIVATE =
  /\b(venue|ledger|(?<!full )member|mint|confine|attest|book|parked|lane|slot|smoke|settle|wedged|sealed|fault|alarm|mend)/i;

it("keeps the code's own words out of labels, explanations and remedies, but for the names of commands and keys", () => {
  const reasons = Object.keys(REMEDIES).filter(sentenceFor);
  const labels = [...STAGES, ...DEPARTURE, ...CHECKS, ...reasons].map(words);
  const texts = [...labels, ...reasons.map(sentenceFor), ...Object.values(REMEDIES)];
  expect(STAGES.some((stage) => PRIVATE.test(stage))).toBe(true);
  expect(texts.filter((text) => PRIVATE.test(text.replace(/`.*?`/g, "")))).toEqual([]);
});

it("prints an entry's phase in words, and says once what each reason's code means", () => {
  const [out, error] = [vi.spyOn(console, "log").mockReturnValue(), vi.spyOn(console, "error").mockReturnValue()];
  onTestFinished(() => vi.restoreAllMocks());
  const refused = { admitted_at: "2027-01-04T12:00:00Z", outcome: "refused", reason: "lane-full" };
  printEntries(/** @type {any} */ ([refused, refused, { ...refused, outcome: null, reason: null, phase: "offering" }]));
  expect(out.mock.calls.join()).toMatch(/refused +lane-full.*waiting for a runner/s);
  expect(error.mock.calls).toEqual([["\nlane-full: Too many messages were waiting in its thread."]]);
});
