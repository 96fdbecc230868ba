import { textRows } from "../growth/texts.js";

export async function limits() {
  await import("../../test/world/hooks.js");
  const { gatewayRows } = await import("../growth/gateway.js");
  return {
    rows: [...(await gatewayRows()), ...(await textRows())],
    notes: [
      "Limits: processor time and heap allocated in Node, not workerd. The Worker runs on the tests' simulated platform and clock, whose work is included.",
    ],
  };
}
