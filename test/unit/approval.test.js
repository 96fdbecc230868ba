import * as fc from "fast-check";
import { describe, expect, it } from "vitest";
import { deploymentSchema } from "../../shared/config/files.ts";
import { planDeployment } from "../../shared/config/plan.ts";
import { slotsOf } from "../../shared/config/secrets.ts";
import { hasApprover, mayApprove, shownArguments } from "../../shared/domain/chat/approval.ts";
import { offeredName } from "../../shared/tools/settings.ts";
import { guidanceFor } from "../support/directory.js";
import { SERVICE } from "../support/service.js";

const person = (id, channel = "bot") => ({ channel, id, isPerson: true });
const anonymous = { channel: "bot", id: "-100", isPerson: false };
const program = { channel: "api", id: null, isPerson: false };
const token = { channel: "token", id: "ops", isPerson: false };

it.each([
  [["asker"], person("1"), person("1"), true],
  [["asker"], person("1"), person("2"), false],
  [["asker"], person("1"), person("1", "other"), false],
  [["asker"], anonymous, anonymous, false],
  [["asker"], program, program, false],
  [["asker"], person("1"), token, false],
  [["bot:2"], person("1"), person("1"), false],
  [["bot:2"], person("1"), person("2"), true],
  [["bot:-100"], anonymous, anonymous, true],
  [["api:null"], program, program, false],
  [["api:*"], program, program, true],
  [["token:ops"], person("1"), token, true],
  [["token:ops"], person("1"), { ...token, id: "ops#7" }, true],
  [["token:ops#7"], person("1"), { ...token, id: "ops#7" }, true],
  [["token:ops#6", "token:op"], person("1"), { ...token, id: "ops#7" }, false],
])("with the approvers %j, a question of %j and a decision of %j count: %s", (approvers, asker, decider, may) => {
  expect(mayApprove(approvers, asker, decider)).toBe(may);
  if (may) expect(hasApprover(approvers, asker)).toBe(true);
});

it("asks nobody where no approver could see the request", () => {
  expect([hasApprover(["asker"], program), hasApprover(["slack:U1"], person("1"))]).toEqual([false, false]);
});

it("shows any arguments as the same JSON, with nothing invisible in it", () => {
  fc.assert(
    fc.property(fc.dictionary(fc.string({ unit: "binary" }), fc.jsonValue({ stringUnit: "binary" })), (given) => {
      const shown = shownArguments(JSON.stringify(given));
      expect(JSON.stringify(JSON.parse(shown))).toBe(JSON.stringify(given));
      expect(shown.replace(/[ \n]/g, "")).not.toMatch(/[\p{C}\p{Z}]/u);
    }),
    { seed: 1 },
  );
  expect(shownArguments('{"to":"ada","to":"Grüße 日本"}')).toBe('{\n  "to": "Grüße 日本"\n}');
});

it("gives a model a name that every API takes, and that ends with the server's own", () => {
  expect([offeredName("crm", "find"), offeredName("crm", "deals.find")]).toEqual(["crm__find", "crm__deals_find"]);
  for (const tool of [1, 60, 63, 64].map((length) => "t".repeat(length)))
    expect(offeredName("s".repeat(63), tool)).toMatch(new RegExp(`^(?=.{1,64}$).*${tool}$`));
});

describe("[tools]", () => {
  function plan(server = {}, { tools = "confirmed", chat = {} } = {}) {
    const tickets = {
      url: "https://tickets.example/mcp",
      token: "stored:t",
      read: ["find"],
      write: ["open"],
      ...server,
    };
    const deployment = {
      channels: { bot: { kind: "telegram", token: "7001:token", webhook_secret: "secret-of-the-webhook" } },
      runtimes: {
        claude: { kind: "anthropic", key: "key", model: "a-model" },
        claw: { kind: "ironclaw", url: "https://claw.example", model: "qwen" },
      },
      services: { assistant: { ...SERVICE, capabilities: { ...SERVICE.capabilities, tools } } },
      tenants: {
        acme: {
          rooms: ["bot:-1"],
          chat: { service: "assistant", runtime: "claude", ...chat },
          tools: { tickets },
          guidance: guidanceFor("acme"),
        },
      },
    };
    return /** @type {any} */ (planDeployment(deploymentSchema().parse(deployment)));
  }

  it("has the asker approve, and holds its token as a secret for that address", () => {
    expect(plan().plan.tenants[0].tools).toMatchObject([{ name: "tickets", approvers: ["asker"] }]);
    expect(slotsOf(plan().plan)).toContainEqual(
      expect.objectContaining({ key: "tools.tickets.token", destination: "https://tickets.example/mcp" }),
    );
    expect(plan({ write: [] }, { tools: "read" }).faults).toBeUndefined();
  });

  it.each([
    [{}, { tools: "none" }, /allows no tools\./],
    [{}, { tools: "read" }, /no tools that write/],
    [{}, { chat: { runtime: "claw" } }, /never offered a tool/],
    [{}, { chat: { tool_rounds: 1 } }, /one round/],
    [{ read: [], write: [] }, {}, /lists no tool/],
    [{ read: ["open"] }, {}, /listed twice/],
    [{ read: ["a.b", "a_b"] }, {}, /both/],
    [{ read: Array.from({ length: 100 }, (_, index) => `t${index}`) }, {}, /limit is 100/],
    [{ approvers: ["slack:U1"] }, {}, /no chat channel/],
    [{ approvers: ["bot:*"] }, {}, /anybody/],
    [{ approvers: ["token:*"] }, {}, /any token/],
  ])("refuses case %#", (server, more, problem) => {
    expect(plan(server, more).faults).toMatchObject([{ problem: expect.stringMatching(problem) }]);
  });
});
