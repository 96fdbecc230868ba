import { parse } from "smol-toml";
import { expect, it } from "vitest";
import { NO_RULES, onOneLine, withRules, withTomlValue } from "../../cli/directory/edits.ts";

const CAP = ["budget", "usd", "day"];

it.each([
  "[budget]\n# Why\nusd = { day = 5, job = 1 } # Ours\n",
  "[budget.usd]\r\nday = 5 # Ours\r\n",
  "budget.usd.day = 5\n\n[jobs]\nsetup = '''\n[budget]\nday = 1\n'''\n",
])("changes a cap and no other byte of %j", (text) => {
  expect(withTomlValue(text, CAP, 7.25)).toBe(text.replace("day = 5", "day = 7.25"));
});

it("adds a cap where there is no table for it, and takes one out", () => {
  const text = '# Ours\nrooms = ["forge:a/b"]\n\n[jobs]\nvenue = "office"\n';
  const added = withTomlValue(text, ["jobs", "repos", "forge:a/b.js", ...CAP], 0);
  expect(added.startsWith(text)).toBe(true);
  expect(parse(added).jobs.repos).toEqual({ "forge:a/b.js": { budget: { usd: { day: 0 } } } });
  expect(withTomlValue("[budget]\nusd = { day = 5, job = 1 }\n", CAP, null)).toBe("[budget]\nusd = { job = 1 }\n");
  expect(withTomlValue(text, CAP, null)).toBe(text);
});

it("leaves the other rules as they were typed", () => {
  const file = (...rules) => `{"note": "triggers: []", "triggers": [\r\n\t${rules.join(",\r\n\t")}\r\n]}`;
  const [first, second, added] = ['{"a":"],"}', '{\r\n\t\t"b": 2\r\n\t}', '{ "c": [1, 2] }'];
  const text = file(first, second);
  expect(withRules(text, 2, 0, [{ c: [1, 2] }])).toBe(file(first, second, added));
  expect(withRules(text, 0, 1, [{ c: [1, 2] }])).toBe(file(added, second));
  expect(withRules(text, 1, 1, [])).toBe(file(first));
});

it("adds the first rule, and removes the last", () => {
  const text = withRules(NO_RULES, 0, 0, [{ a: 1 }]);
  expect(text).toBe('{\n  "triggers": [\n    { "a": 1 }\n  ]\n}\n');
  expect(withRules(text, 0, 1, [])).toBe(NO_RULES);
});

it("puts JSON on one line without touching its strings", () => {
  const value = { task: "[\n  a  \n]", any: [[], {}] };
  expect(onOneLine(value)).not.toContain("\n");
  expect(JSON.parse(onOneLine(value))).toEqual(value);
});
