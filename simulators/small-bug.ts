// The invented repository of the job demo: its files, an issue about them, and the script of a model that fixes it.

import type { Step } from "./scripted-agent.ts";

const total = (amount: string) => `export function total(items) {
  return items.reduce((sum, item) => sum + ${amount}, 0);
}
`;

const TESTS = `import assert from "node:assert";
import { test } from "node:test";
import { total } from "./total.js";

test("adds up the prices", () => {
  assert.equal(total([{ cents: 250, quantity: 1 }, { cents: 100, quantity: 1 }]), 350);
});
`;

const NEW_TEST = `
test("counts each item's quantity", () => {
  assert.equal(total([{ cents: 250, quantity: 3 }]), 750);
});
`;

export const SMALL_BUG = {
  files: { "package.json": '{ "type": "module" }\n', "total.js": total("item.cents"), "total.test.js": TESTS },
  verify: "node --test",
  issue: { title: "The total ignores the quantity", body: "Three widgets at $2.50 come to $2.50." },
  fix: [
    { tool: "read", args: { path: "total.js" } },
    { tool: "write", args: { path: "total.js", content: total("item.cents * item.quantity") } },
    { tool: "write", args: { path: "total.test.js", content: TESTS + NEW_TEST } },
    {
      tool: "request_pull_request",
      args: {
        title: "Count each item's quantity in the total",
        body: "Each price was added once. There is a test now.",
      },
    },
    { text: "[simulated] The total now multiplies each price by its quantity." },
  ] satisfies Step[],
};
