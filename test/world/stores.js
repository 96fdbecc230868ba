import { AccountServiceSimulator, accountServiceFaults } from "../../simulators/account-service.ts";
import { ACCOUNT } from "./requests.js";

/**
 * Where records are kept. A driver has:
 * - `enrol(tenant)`, which gives the tenant's [records], and `stock(tenant, admin)`, for once they are applied;
 * - `notes()`: every shared note that it holds, as `{ tenant, body, occurred_at }`;
 * - `misbehave(choose)` and `secrets`, as for a channel.
 */
export const STORES = { builtin, http };

const recordOf = (tenant) => ({ record_id: ACCOUNT, account: { name: "Larkspur", stage: `record-of-${tenant}.` } });

function builtin(platform) {
  const tenants = [];
  return {
    secrets: [],
    enrol(tenant) {
      tenants.push(tenant);
      return { store: "builtin" };
    },
    async stock(tenant, admin) {
      const call = (method, path, body) => admin(method, `/tenants/${tenant}/records${path}`, JSON.stringify(body));
      const { id } = await call("POST", "/imports");
      await call("PUT", `/imports/${id}/batches/0`, { records: [recordOf(tenant)] });
      await call("POST", `/imports/${id}/commit`, { accounts: 1 });
    },
    notes: () =>
      tenants.flatMap((tenant) => {
        const { storage } = platform.object("Book", tenant);
        const rows = storage.count("notes") > 0 ? storage.rows("SELECT activity FROM notes") : [];
        return rows.map(({ activity }) => ({ tenant, ...JSON.parse(activity) }));
      }),
    misbehave() {},
  };
}

function http({ network }) {
  const simulator = new AccountServiceSimulator();
  const url = network.serve("accounts.test", simulator);
  const secrets = [];
  return {
    simulator,
    secrets,
    enrol(org) {
      const { readToken, appendToken } = simulator.addOrg(org, [recordOf(org)]);
      secrets.push(readToken, appendToken);
      return { store: "http", url, org, credential: readToken, append_credential: appendToken };
    },
    stock() {},
    notes: () => simulator.appended.map((note) => ({ tenant: note.org, ...note })),
    misbehave(choose) {
      simulator.faults.decide = (route) =>
        choose(accountServiceFaults[route === "append_activity" ? "append" : "read"]);
    },
  };
}
