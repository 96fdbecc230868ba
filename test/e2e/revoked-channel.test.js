import { expect, it, onTestFinished } from "vitest";
import { until } from "../support/cli.js";
import { Gateway } from "../support/gateway.js";
import { answerTo } from "../support/rooms.js";
import { startIronClaw, startModelApis, startTelegram } from "../support/services.js";

it("starts again and answers the other tenants after one tenant's bot token is revoked", async () => {
  const [kept, revoked, apis] = await Promise.all([
    startTelegram(),
    startTelegram({ token: "7002:token-of-another-bot" }),
    startModelApis({ answer: answerTo }),
  ]);
  const tenantIn = (room) => ({ rooms: [room], chat: { runtime: "model" } });
  const config = {
    channels: { gone: revoked.settings, telegram: kept.settings },
    runtimes: { model: apis.settings.anthropic },
    tenants: { acme: tenantIn("telegram:-1001"), bolt: tenantIn("gone:-1002") },
  };
  const gateway = new Gateway(config, { args: ["--public-url", "https://gateway.test"] });
  onTestFinished(async () => void (await Promise.all([gateway, kept, revoked, apis].map((each) => each.close()))));
  await gateway.start();
  expect(revoked.webhook.url).toBe("https://gateway.test/hooks/gone");
  expect(gateway.log).not.toContain("It is kept as it was");
  await gateway.kill("SIGTERM");

  revoked.revoked = true;
  await gateway.start();
  expect(gateway.process.stderr).toMatch(/channels\.gone: .*It is kept as it was/);
  kept.connect(gateway);
  kept.say({ chat: -1001, from: 100, text: "@toll_bot question-1" });
  await until(() => kept.botMessages().some(({ text }) => text === answerTo("question-1")));

  // The revoked channel's alarm would reach nobody, and `apply` says so until there is a room for it.
  const unheard = expect.stringContaining("Nothing is set to receive alerts");
  expect(await gateway.apply(config)).toMatchObject({ code: 0, stderr: unheard });
  const heard = await gateway.apply({ ...config, alarms: { room: "telegram:-1009" } });
  expect(heard.code).toBe(0);
  expect(heard.stderr).not.toEqual(unheard);
});

it("starts with one bot's webhook failing and one tenant refused, and not with no tenant to serve", async () => {
  const [down, telegram, apis, claw] = await Promise.all([
    startTelegram({ token: "7002:token-of-another-bot" }),
    startTelegram(),
    startModelApis({ answer: answerTo }),
    startIronClaw(),
  ]);
  const bolt = { rooms: ["down:-1002"], chat: { runtime: "claw", credential: "token-of-no-member" } };
  const config = {
    channels: { down: down.settings, telegram: telegram.settings },
    runtimes: { model: apis.settings.anthropic, claw: claw.settings },
    tenants: { bolt },
  };
  const gateway = new Gateway(config, { args: ["--public-url", "https://gateway.test"] });
  onTestFinished(
    async () => void (await Promise.all([gateway, down, telegram, apis, claw].map((each) => each.close()))),
  );
  await expect(gateway.start()).rejects.toThrow("Activation refused 1 tenant");

  const acme = { rooms: ["telegram:-1001"], chat: { runtime: "model" } };
  gateway.directory.write({ ...config, tenants: { acme, bolt } });
  down.faults.next("setWebhook", "502-nothing-stored", Infinity);
  await gateway.start();
  expect(gateway.process.stderr).toMatch(
    /Warning: tenants\/bolt.*Activation refused 1 tenant.*Warning: channels\.down/s,
  );
  expect(telegram.webhook.url).toBe("https://gateway.test/hooks/telegram");
  telegram.connect(gateway);
  telegram.say({ chat: -1001, from: 100, text: "@toll_bot question-1" });
  await until(() => telegram.botMessages().some(({ text }) => text === answerTo("question-1")));

  expect(down.webhook?.url).toBeFalsy();
  down.faults.clear();
  await until(() => down.webhook?.url === "https://gateway.test/hooks/down", 30_000);
}, 90_000);
