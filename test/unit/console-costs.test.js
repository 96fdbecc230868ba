import { expect, it } from "vitest";
import { entryCost } from "../../console/wording.ts";

it("gives a call in doubt its most, unless nothing is charged for it", () => {
  const inDoubt = (usd) => entryCost({ kind: "turn", billing: "unmetered", usd });
  expect([inDoubt(0.25), inDoubt(0)]).toEqual(["≤ $0.25", "$0.00"]);
});
