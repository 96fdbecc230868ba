import { expect, it, onTestFinished, vi } from "vitest";
import { attention } from "../../cli/commands/attention.ts";
import { AdminClient } from "../../cli/gateway/client.ts";

it.each([
  ["an operator", null, "tollgate doctor acme"],
  ["a customer", "acme", "Tell Northwind."],
])("gives %s a fix in JSON that they can carry out", async (_, tenant, fix) => {
  const replies = {
    whoAmI: { tenant, operator: { name: "Northwind" } },
    getTenant: { active: true, health: "stalled", schedules: [] },
  };
  const client = Object.assign(new AdminClient("http://gateway.test", "token"), {
    call: async (name) => replies[name],
  });
  vi.spyOn(AdminClient, "from").mockReturnValue(client);
  const log = vi.spyOn(console, "log").mockReturnValue();
  onTestFinished(() => {
    vi.restoreAllMocks();
    process.exitCode = undefined;
  });
  await attention("acme", { dir: import.meta.dirname, json: true });
  expect(JSON.parse(log.mock.calls[0][0]).troubles).toEqual([{ tenant: "acme", problem: "It is stalled.", fix }]);
});
