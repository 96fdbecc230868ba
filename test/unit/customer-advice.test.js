import { expect, it } from "vitest";
import { REMEDIES } from "../../shared/domain/operations/alerts.ts";
import { forCustomer } from "../../shared/domain/operations/customer-advice.ts";

const OPERATORS_OWN = /tollgate|\w_\w|provider|runtime|token|tenant's/i;

it("leaves a customer no remedy that needs a command, a setting or a provider's account", () => {
  const remedies = Object.values(REMEDIES);
  expect(remedies.filter((remedy) => OPERATORS_OWN.test(remedy)).length).toBeGreaterThan(20);
  expect(remedies.map((remedy) => forCustomer(remedy, {})).filter((advice) => OPERATORS_OWN.test(advice))).toEqual([]);
});

it("keeps what happened and what anybody can do, and names the operator as written", () => {
  expect(forCustomer(`It failed. ${REMEDIES["runtime-quota"]} The asker can press Retry.`, { name: "A$& Co" })).toBe(
    "It failed. Only A$& Co can put this right. The asker can press Retry.",
  );
  expect(forCustomer(REMEDIES["empty-repository"], {})).toBe(REMEDIES["empty-repository"]);
});
