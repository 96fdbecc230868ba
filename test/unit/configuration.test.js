import { cpSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { environmentOf, OPERATOR_VARIABLES, redact } from "../../cli/directory/environment.ts";
import { loadDirectory } from "../../cli/directory/load.ts";
import { ConfigError } from "../../cli/terminal/errors.ts";
import { compose, fingerprint } from "../../shared/domain/chat/instructions.ts";
import { Directory, guidanceFor } from "../support/directory.js";

const GATEWAY = "tollgate.toml";
const ACME = "tenants/acme/tenant.toml";
const BETA = "tenants/beta/tenant.toml";
const GUIDANCE = "tenants/acme/guidance.md";
const SERVICE = "services/assistant.json";
const PERSONA = "personas/assistant.md";
const PASTED = "sk-pasted-by-mistake";

const ENV = {
  BOT: "7001:token-of-the-bot",
  HOOK: "secret-of-the-webhook",
  API: `whsec_${btoa("the secret of the http channel")}`,
  KEY: "key-of-the-model",
  ACME: "member-token-of-acme",
  BOOK: "token-of-the-account-service",
  BETA: "member-token-of-beta",
};
const FILES = {
  [GATEWAY]: `[channels.bot]
kind = "telegram"
token = "env:BOT"
webhook_secret = "env:HOOK"
[channels.api]
kind = "http"
webhook_secret = "env:API"
[runtimes.claw]
kind = "ironclaw"
url = "https://claw.example"
model = "qwen"
[runtimes.claude]
kind = "anthropic"
key = "env:KEY"
model = "claude-sonnet-4-5"
`,
  [ACME]:
    'rooms = ["bot:-1", "api:default"]\n[chat]\nservice = "assistant"\nruntime = "claw"\ncredential = "env:ACME"\n',
  [BETA]: 'rooms = ["bot:-2"]\n[chat]\nservice = "assistant"\nruntime = "claude"\n',
  [GUIDANCE]: guidanceFor("acme"),
  "tenants/beta/guidance.md": guidanceFor("beta"),
};

const rewrite = (file, change) => (directory) =>
  directory.file(file, change(readFileSync(join(directory.path, file), "utf8")));
const swap = (file, from, to) => rewrite(file, (text) => text.replace(from, to));
const append = (file, more) => rewrite(file, (text) => `${text}${more}\n`);
const put = (file, text) => (directory) => directory.file(file, text);
const remove = (file) => (directory) => rmSync(join(directory.path, file), { recursive: true });
const setEnv = (env) => (directory) => Object.assign(directory.env, env);
const both = (first, second) => (directory) => [first(directory), second(directory)];
const betaOnClaw = (variable) => swap(BETA, '"claude"', `"claw"\ncredential = "env:${variable}"`);
const noRecords = swap(SERVICE, '"read-only"', '"none"');
const service = (file, variable = "BOOK", org = "org") =>
  append(
    file,
    `[records]\nstore = "http"\nurl = "https://records.example"\norg = "${org}"\ncredential = "env:${variable}"`,
  );

function prepare(...changes) {
  const directory = new Directory({ tenants: {}, files: FILES });
  onTestFinished(() => directory.remove());
  for (const change of [setEnv(ENV), ...changes]) change(directory);
  return directory;
}

function load(...changes) {
  const { path, env } = prepare(...changes);
  const { channels, tenants } = loadDirectory(path, env).plan;
  return { channels, ...Object.fromEntries(tenants.map((tenant) => [tenant.name, { ...tenant, ...tenant.chat }])) };
}

function refusal(...changes) {
  try {
    load(...changes);
  } catch (error) {
    if (error instanceof ConfigError) return error.message;
    throw error;
  }
  throw new Error("The configuration was accepted");
}

/** `at` is the fault's heading, and `says` is part of its problem or its fix. */
function expectFault(change, at, says) {
  const faults = refusal(change).split("\n\n");
  const fault = faults.find((text) => text.startsWith(`${at}\n`));
  expect(fault, faults.join("\n")).toMatch(/\n {2}\S.+\n {2}Fix: \S.+$/);
  expect(fault).toContain(says);
}

const instructionsOf = ({ service, guidance }) => compose(service.composition, guidance.text);

describe("a directory", () => {
  it("is checked with no network [B-12]", () => {
    const fetch = vi.spyOn(globalThis, "fetch").mockRejectedValue(new Error("offline"));
    onTestFinished(() => fetch.mockRestore());
    expect(load()).toMatchObject({
      channels: { bot: { token: ENV.BOT } },
      acme: { rooms: ["bot:-1", "api:default"], runtime: { credential: ENV.ACME } },
      beta: { runtime: { credential: ENV.KEY }, price: { input: 3 } },
    });
    expect(fetch).not.toHaveBeenCalled();
  });

  it("is refused whole for one broken tenant, and the faults of several files come together [B-4]", () => {
    const broken = append(BETA, "colour = 1");
    expect(refusal(broken)).toMatch(/^tenants\/beta.*The configuration was refused/s);
    const headings = refusal(broken, remove(GUIDANCE), append(GATEWAY, "size = 1")).match(/^\S+\.(toml|md)/gm);
    expect(headings).toEqual([GATEWAY, GUIDANCE, BETA]);
  });

  // biome-ignore format: one fault a line
  it.each([
    [GATEWAY, "tollgate init", remove(GATEWAY)],
    [`${GATEWAY}: chanels`, "Did you mean channels?", append(GATEWAY, "[chanels.x]")],
    [`${BETA}: billing.markup`, "Did you mean markup_percent? See docs/reference/config-keys.md.", append(BETA, "[billing]\nmarkup = 30")],
    [`${BETA}: billing.fee`, "use one of: markup_percent, usd_per_turn", append(BETA, "[billing]\nfee = 30")],
    [`${GATEWAY}: channels.bot.tokn`, "unknown", swap(GATEWAY, "token", "tokn")],
    [`${GATEWAY}: channels.bot.token`, '"env:NAME"', swap(GATEWAY, 'token = "env:BOT"', "")],
    [`${GATEWAY}: channels.bot.token`, "@BotFather", setEnv({ BOT: "not-a-token" })],
    [`${GATEWAY}: channels.bot.token`, "BOT is not set", setEnv({ BOT: "" })],
    [`${GATEWAY}: channels.bot.kind`, '"telegram"', swap(GATEWAY, "telegram", "irc")],
    [`${GATEWAY}: channels.My_Bot`, "lower-case", swap(GATEWAY, "channels.bot", "channels.My_Bot")],
    [`${GATEWAY}: channels.api.webhook_secret`, "openssl rand", setEnv({ API: "short" })],
    [`${GATEWAY}: prices.qwen.input`, "at least 0", append(GATEWAY, "[prices.qwen]\ninput = -1\noutput = 1")],
    [`${GATEWAY}: line 16, column 2`, "given once", append(GATEWAY, "[channels.bot]")],
    [`${ACME}: rooms`, "[brackets]", swap(ACME, /\[.*\]/, '"bot:-1"')],
    [`${ACME}: rooms.0`, '"CHANNEL:ID"', swap(ACME, "bot:-1", "-1")],
    [`${ACME}: rooms.0`, '"bot" or "api"', swap(ACME, "bot:-1", "constructor:-1")],
    [`${ACME}: rooms.0`, "/id", swap(ACME, "bot:-1", "bot:@group")],
    [`${ACME}: chat.runtime`, '"claw" or "claude"', swap(ACME, "claw", "clam")],
    [`${BETA}: chat.credential`, "has no key", swap(GATEWAY, /key.*/, "")],
    [`${ACME}: budget.turns.year`, "unknown", append(ACME, "[budget]\nturns = { year = 1 }")],
    [`${ACME}: budget.turns.day`, "without quotes", append(ACME, '[budget]\nturns = { day = "5" }')],
    [`${ACME}: budget.turns.day`, "whole number", append(ACME, "[budget]\nturns = { day = 1.5 }")],
    [`${ACME}: budget.usd`, '[prices."qwen"]', append(ACME, "[budget]\nusd = { day = 5 }")],
    [`${ACME}: limits.turn_seconds`, "at most 840", append(ACME, "[limits]\nturn_seconds = 900")],
    [`${ACME}: chat.service`, "64 KiB", put(PERSONA, "long ".repeat(13_000))],
    ["tenants/Acme", "lower-case", put("tenants/Acme/tenant.toml", "")],
    ["tenants/gamma.toml", "tenants/gamma/tenant.toml", put("tenants/gamma.toml", "")],
    ["tenants/gone/tenant.toml", "does not exist", ({ path }) => symlinkSync("moved", join(path, "tenants/gone"))],
    [`${SERVICE}: model`, "unknown", swap(SERVICE, "{", '{"model":"x",')],
    [`${SERVICE}: service`, 'Make it "assistant"', swap(SERVICE, '"assistant"', '"other"')],
    [`${SERVICE}: capabilities.writes`, "missing", swap(SERVICE, '"writes": "none",', "")],
    [`${SERVICE}: capabilities.writes`, '"read-only"', swap(SERVICE, '"writes": "none"', '"writes": "all"')],
    [`${SERVICE}: capabilities.egress`, "sandbox", swap(SERVICE, '_tools": "none"', '_tools": "sandbox"')],
    [`${SERVICE}: line 3, column 16`, "comma", swap(SERVICE, "1,", "1,,")],
    [GUIDANCE, "slug: acme service: assistant", swap(GUIDANCE, /.*/, "# Acme")],
    [GUIDANCE, "distinct", swap(GUIDANCE, " -->", ' facts: ["a","a"] -->')],
    [GUIDANCE, "closes no comment", append(GUIDANCE, "a --> b")],
    [GUIDANCE, "TO BE WRITTEN", append(GUIDANCE, "TO BE WRITTEN")],
  ])("is refused at %s, saying %s", (at, says, change) => expectFault(change, at, says));

  it("is refused for each thing that two parties hold and only one may [B-6]", () => {
    const secondChannel = (settings) => append(GATEWAY, `[channels.other]\n${settings}`);
    const secondBot = secondChannel('kind = "telegram"\ntoken = "env:OTHER"\nwebhook_secret = "env:HOOK"');
    expect(load(betaOnClaw("BETA"), secondBot, setEnv({ OTHER: "7002:another" })).channels).toHaveProperty("other");
    for (const [change, at, says] of [
      [swap(BETA, "bot:-2", "bot:-1"), `${BETA}: rooms`, 'belongs to the tenant "acme"'],
      [swap(BETA, "bot:-2", "api:other"), `${BETA}: rooms`, 'already serves "acme"'],
      [betaOnClaw("ACME"), `${BETA}: chat.credential`, 'IronClaw token of "acme"'],
      [setEnv({ IRONCLAW_OPERATOR_TOKEN: ENV.ACME }), `${ACME}: chat.credential`, "operator's credential"],
      [setEnv({ KEY: ENV.ACME }), `${ACME}: chat.credential`, 'model key of "beta"'],
      [setEnv({ HOOK: ENV.ACME }), `${ACME}: chat.credential`, "channels.bot"],
      [both(secondBot, setEnv({ OTHER: "7001:reissued" })), `${GATEWAY}: channels.other`, '"bot"'],
      [secondChannel('kind = "http"\nwebhook_secret = "env:API"'), `${GATEWAY}: channels.other`, '"api"'],
      [service(ACME, "ACME"), `${ACME}: records.credential`, 'IronClaw token of "acme"'],
      [both(service(ACME), service(BETA, "BOOK", "other")), `${BETA}: records.credential`, '"acme"'],
    ]) {
      expectFault(change, at, says);
    }
  });

  it("is refused if two tenants would read one book, by its token or by its org [B-7]", () => {
    const beside = (...settings) => both(service(ACME), service(BETA, ...settings));
    expect(load(beside("BETA", "other")).beta.records).toMatchObject({ org: "other" });
    expectFault(beside("BOOK", "other"), `${BETA}: records.credential`, 'records.credential of "acme"');
    expectFault(beside("BETA"), `${BETA}: records.org`, "same org");
  });

  it("takes the model only from a file, and refuses an absent or empty one [C-6]", () => {
    expect(load(setEnv({ TOLLGATE_MODEL: "other" })).acme.runtime.model).toBe("qwen");
    expect(load(append(ACME, 'model = "own"')).acme.runtime.model).toBe("own");
    expectFault(swap(GATEWAY, 'model = "qwen"', ""), `${GATEWAY}: runtimes.claw.model`, "missing");
    expectFault(swap(GATEWAY, '"qwen"', '""'), `${GATEWAY}: runtimes.claw.model`, "no default");
    expectFault(append(ACME, 'model = " "'), `${ACME}: chat.model`, "no default");
  });

  it.each([
    ["http://127.0.0.1:8080", true],
    ["http://localhost", true],
    ["http://[::1]:1", true],
    ["http://claw.example", false],
    ["http://127.0.0.1.claw.example", false],
    ["http://localhost@claw.example", false],
    ["https://name:password@claw.example", false],
    ["claw.example", false],
  ])("takes plain http on loopback only: %s is %s", (url, accepted) => {
    const change = swap(GATEWAY, "https://claw.example", `${url}/`);
    if (accepted) expect(load(change).acme.runtime.url).toBe(url);
    else expectFault(change, `${GATEWAY}: runtimes.claw.url`, "https://");
  });
});

describe("[defaults]", () => {
  const defaults = (text) => append(GATEWAY, `[defaults]\n${text}`);
  const inherits = (key) => (directory) =>
    [ACME, BETA].map((file) => swap(file, new RegExp(`${key}.*`), "")(directory));
  const book = defaults('records = { store = "builtin", max_age = "7d", ignore = ["a"] }');

  it("gives each tenant what it does not say itself, key by key", () => {
    const { acme, beta } = load(
      book,
      append(GATEWAY, 'chat.service = "assistant"\nbudget.turns = { day = 5, week = 9 }'),
      inherits("service"),
      append(BETA, '[budget]\nturns = { day = 7 }\n[records]\nignore = ["b"]'),
    );
    expect(acme).toMatchObject({ budget: { turns: { day: 5, week: 9 } }, records: { max_age: "7d", ignore: ["a"] } });
    expect(beta).toMatchObject({ budget: { turns: { day: 7, week: 9 } }, records: { max_age: "7d", ignore: ["b"] } });
  });

  it("gives no book to a tenant on another store, or to one that says records = false", () => {
    const { acme, beta } = load(book, service(ACME), swap(BETA, "rooms", "records = false\nrooms"));
    expect(acme.records).toEqual(load(service(ACME)).acme.records);
    expect(beta.records).toBeNull();
  });

  it("gives its model only to the tenants on its runtime", () => {
    const { acme, beta } = load(defaults('chat = { runtime = "claw", model = "larger" }'));
    expect([acme.runtime.model, beta.runtime.model]).toEqual(["larger", "claude-sonnet-4-5"]);
  });

  // biome-ignore format: one fault a line
  it.each([
    ["rooms", "unknown", defaults('rooms = ["bot:-3"]')],
    ["chat.credential", "unknown", defaults('chat.credential = "env:ACME"')],
    ["records.store", '"builtin"', defaults('records.store = "http"')],
    ["records.contributors", "unknown", defaults('records = { store = "builtin", contributors = [] }')],
    ["limits.turn_seconds", "without quotes", both(defaults('chat.service = "assistant"\nlimits.turn_seconds = "9"'), inherits("service"))],
    ["chat.service", 'no service "gone"', both(defaults('chat.service = "gone"'), inherits("service"))],
    ["budget.usd", '[prices."qwen"]', defaults("budget.usd.day = 5")],
  ])("has a fault at %s reported once, where it was written", (key, says, change) => {
    expectFault(change, `${GATEWAY}: defaults.${key}`, says);
    expect(refusal(change).match(/Fix:/g)).toHaveLength(1);
  });

  it("says how to opt out when a tenant's service allows no records", () => {
    expectFault(both(book, noRecords), `${GATEWAY}: defaults.records`, `records = false in ${ACME}`);
  });
});

describe("[billing]", () => {
  const billing = (file, keys) => append(file, `[billing]\n${keys}`);

  it("is inherited key by key, except by a tenant that says billing = false", () => {
    const { acme, beta } = load(
      append(GATEWAY, "[defaults.billing]\nmarkup_percent = 30\nprepaid = true"),
      swap(ACME, "rooms", "billing = false\nrooms"),
      billing(BETA, "usd_per_turn = 0.07"),
    );
    expect([acme.billing, beta.billing]).toMatchObject([
      undefined,
      { turns: { fixedMicroUsd: 70_000 }, jobs: { markupPercent: 30 }, isPrepaid: true },
    ]);
  });

  it.each([
    [BETA, "usd_per_job = 2", "billing", "Add usd_per_turn, or markup_percent"],
    [BETA, "markup_percent = -5", "billing.markup_percent", "0"],
    [ACME, "prepaid = true", "billing.prepaid", '[prices."qwen"]'],
  ])("refuses, in %s, %s", (file, keys, key, says) => expectFault(billing(file, keys), `${file}: ${key}`, says));
});

describe("chat.transcription", () => {
  const ears = (model, more = 'kind = "openai"') =>
    append(GATEWAY, `[runtimes.ears]\n${more}\nkey = "env:BOOK"\nmodel = "${model}"`);
  const hearsWith = (name, more = "") => append(BETA, `transcription = "${name}"\n${more}`);
  const priced = (model) => append(GATEWAY, `[prices."${model}"]\naudio_hour = 0.5`);

  it.each([
    ["gpt-transcribe", undefined, { input: 0, output: 0, audio_hour: 0.27 }],
    ["gpt-4o-transcribe", undefined, { input: 6, output: 10 }],
    ["whisper-large-v3", 'kind = "openai-compatible"\nurl = "https://api.groq.com/openai/v1"', { audio_hour: 0.111 }],
  ])("has the list price of %s for sound", (model, more, price) => {
    const { transcription } = load(ears(model, more), hearsWith("ears")).beta;
    expect(transcription).toMatchObject({ runtime: { model, credential: ENV.BOOK }, price });
  });

  it("takes a price by the hour, which a model that answers does not", () => {
    expect(load(ears("m"), priced("m"), hearsWith("ears")).beta.transcription.price).toMatchObject({ audio_hour: 0.5 });
    expect(load(priced("m"), append(BETA, 'model = "m"')).beta.price).toBeNull();
  });

  it("is inherited only with the default runtime, and can be turned off", () => {
    const defaults = append(GATEWAY, '[defaults.chat]\nruntime = "claude"\ntranscription = "ears"');
    const { acme, beta } = load(ears("m"), defaults);
    expect([acme.transcription, beta.transcription.runtime.model]).toEqual([undefined, "m"]);
    expect(load(ears("m"), defaults, append(BETA, "transcription = false")).beta.transcription).toBeUndefined();
  });

  it.each([
    [hearsWith("nowhere"), 'There is no runtime "nowhere"'],
    [hearsWith("claude"), '"claude" cannot transcribe'],
    [hearsWith("claw"), '"claw" cannot transcribe'],
    [both(ears("m"), hearsWith("ears", 'fallback = "ears"')), "answers this tenant's questions"],
    [both(ears("m"), hearsWith("ears", "[budget]\nusd = { day = 5 }")), "with its audio_hour"],
  ])("is refused, case %#", (change, words) => {
    expect(() => load(change)).toThrow(words);
  });
});

describe("chat.fallback", () => {
  const spare = append(GATEWAY, '[runtimes.spare]\nkind = "openai"\nkey = "env:BOOK"\nmodel = "gpt-4o"');
  const local = append(
    GATEWAY,
    '[runtimes.local]\nkind = "openai-compatible"\nurl = "https://llm.example"\nmodel = "m"',
  );
  const fallsBackTo = (name, file = BETA) => append(file, `fallback = "${name}"`);

  it("has its runtime's own key, model and price, whatever the tenant says of its first choice", () => {
    const own = append(BETA, 'model = "claude-opus-4-5"\ncredential = "env:BETA"');
    expect(load(spare, own, fallsBackTo("spare")).beta.fallback).toMatchObject({
      runtime: { kind: "openai", model: "gpt-4o", credential: ENV.BOOK },
      price: { input: 2.5 },
    });
    expect(load().beta.fallback).toBeUndefined();
  });

  it("adds the default cap on tokens if it has no price", () => {
    expect(load(local, fallsBackTo("local")).beta.budget).toMatchObject({ tokens: { day: 1e7 }, usd: { day: 50 } });
  });

  it("is inherited only with the default runtime, and can be turned off", () => {
    const defaults = append(GATEWAY, '[defaults.chat]\nruntime = "claude"\nfallback = "spare"');
    const { acme, beta } = load(spare, defaults);
    expect([acme.fallback, beta.fallback.runtime.model]).toEqual([undefined, "gpt-4o"]);
    expect(load(spare, defaults, append(BETA, "fallback = false")).beta.fallback).toBeUndefined();
  });

  it.each([
    [fallsBackTo("nowhere"), `${BETA}: chat.fallback`, 'There is no runtime "nowhere"'],
    [fallsBackTo("claude"), `${BETA}: chat.fallback`, "the tenant's own runtime"],
    [fallsBackTo("claw"), `${BETA}: chat.fallback`, "needs a model API"],
    [
      both(both(spare, swap(GATEWAY, 'key = "env:BOOK"', "")), fallsBackTo("spare")),
      `${BETA}: chat.fallback`,
      "no key",
    ],
    [
      both(local, append(BETA, 'fallback = "local"\n[budget]\nusd = { day = 5 }')),
      `${BETA}: budget.usd`,
      '"m" is unknown',
    ],
    [both(both(spare, setEnv({ BOOK: ENV.ACME })), fallsBackTo("spare")), `${ACME}: chat.credential`, "the model key"],
  ])("is refused when it could not work (%#)", expectFault);
});

describe("records, schedules and exposure", () => {
  const builtin = (file, more = "") => append(file, `[records]\nstore = "builtin"\n${more}`);
  const bound = (room, name = "one", actor = 5) =>
    `[[records.contributors]]\nname = "${name}"\nroom = "${room}"\nactor = "${actor}"\n`;
  const BRIEF = { name: "brief", cron: "0 9 * * MON", time_zone: "Europe/Berlin", room: "bot:-1", question: "News?" };
  const schedule = (change) => append(ACME, stringify({ schedules: [{ ...BRIEF, ...change }] }));
  const allow = (text) => append(ACME, `[allow]\n${text}`);

  it("are accepted, and a contributor's chat becomes one of the tenant's rooms", () => {
    const { acme, beta } = load(
      builtin(ACME, bound("bot:5")),
      service(BETA),
      schedule(),
      allow('"bot:-1" = ["guests"]'),
    );
    expect(acme).toMatchObject({ schedules: [BRIEF], allow: { "bot:-1": ["guests"] } });
    expect(acme.rooms).toContain("bot:5");
    expect([acme.capabilities.append, beta.capabilities.append]).toEqual(["confirmed", "none"]);
    expect(load(service(ACME), service(BETA, "BETA", "other")).beta.records.org).toBe("other");
  });

  // biome-ignore format: one fault a line
  it.each([
    [`${ACME}: records`, "allows no records", both(builtin(ACME), noRecords)],
    [`${ACME}: records.store`, '"builtin", "http"', append(ACME, "[records]")],
    [`${ACME}: records.max_age`, '"7d"', builtin(ACME, 'max_age = "7 days"')],
    [`${ACME}: records.max_bytes`, "at least 2048", builtin(ACME, "max_bytes = 1")],
    [`${ACME}: records.url`, "unknown", builtin(ACME, 'url = "https://records.example"')],
    [`${ACME}: records.contributors`, "capabilities.append", both(builtin(ACME, bound("bot:5")), swap(SERVICE, '"writes"', '"append": "none", "writes"'))],
    [`${ACME}: records.contributors.0.room`, "/id", builtin(ACME, bound("bot:@one"))],
    [`${ACME}: records.contributors.1`, 'already bound, as "one"', builtin(ACME, bound("bot:5") + bound("bot:6", "two"))],
    [`${BETA}: records.contributors.0`, 'contributes to "acme"', both(builtin(ACME, bound("bot:5")), builtin(BETA, bound("bot:6")))],
    [`${ACME}: records.append_credential`, "Contributors need it", both(service(ACME), append(ACME, bound("bot:5")))],
    [`${ACME}: records.append_credential`, "each use", both(service(ACME), append(ACME, 'append_credential = "env:BOOK"'))],
    [`${ACME}: schedules.0.cron`, "0 9 * * MON", schedule({ cron: "Mondays at nine" })],
    [`${ACME}: schedules.0.cron`, "can occur", schedule({ cron: "0 9 30 2 *" })],
    [`${ACME}: schedules.0.time_zone`, "Europe/Berlin", schedule({ time_zone: "Berlin" })],
    [`${ACME}: schedules.0.time_zone`, "missing", schedule({ time_zone: undefined })],
    [`${ACME}: schedules.0.room`, "this tenant's rooms", schedule({ room: "bot:-2" })],
    [`${ACME}: schedules.0.question`, "Write the question", schedule({ question: " " })],
    [`${ACME}: schedules.0.question`, "question_bytes", schedule({ question: "x".repeat(40_000) })],
    [`${ACME}: schedules.1.name`, "Rename", both(schedule(), schedule())],
    [`${ACME}: allow.bot:-1.0`, '"guests"', allow('"bot:-1" = ["everyone"]')],
    [`${ACME}: allow.general`, '"CHANNEL:ID"', allow('general = ["guests"]')],
    [`${ACME}: allow`, 'no channel "slack"', allow('"slack:C1" = ["guests"]')],
  ])("are refused at %s, saying %s", (at, says, change) => expectFault(change, at, says));
});

describe("a secret", () => {
  it("comes from a file beside the one that names it", () => {
    const { acme } = load(swap(ACME, "env:ACME", "file:member"), put("tenants/acme/member", "from-a-file\r\n"));
    expect(acme.runtime.credential).toBe("from-a-file");
  });

  it("comes from .env, however that was saved, unless the process has its own", () => {
    vi.stubEnv("SECOND", "from the process");
    onTestFinished(() => vi.unstubAllEnvs());
    const { path } = prepare(put(".env", '\ufeffFIRST=a+b/c=\r\n# note\r\nSECOND=b\r\nexport THIRD="c d"\r\n'));
    expect(environmentOf(path)).toMatchObject({ FIRST: "a+b/c=", SECOND: "from the process", THIRD: "c d" });
  });

  it.each([
    ["in place of its reference", swap(GATEWAY, "env:KEY", PASTED)],
    ["after env:", swap(GATEWAY, "env:KEY", `env:${PASTED}`)],
    ["after file:", swap(GATEWAY, "env:KEY", `file:${PASTED}`)],
    ["without quotes", swap(GATEWAY, '"env:KEY"', PASTED)],
    ["above a syntax error", swap(GATEWAY, '"env:KEY"', `"${PASTED}"\n= 1`)],
    ["under an unknown key", append(GATEWAY, `api_key = "${PASTED}"`)],
    ["in a URL", swap(GATEWAY, "claw.example", `claw.example?key=${PASTED}`)],
    ["as a room", swap(ACME, "bot:-1", `7001:${PASTED}`)],
    ["in broken JSON", swap(SERVICE, '"none"', PASTED)],
    ["in the wrong variable", setEnv({ BOT: PASTED })],
  ])("is refused and not printed when pasted %s", (_, change) => {
    expect(refusal(change)).not.toContain(PASTED.slice(0, 6));
  });

  it("of the operator's is both refused in a file and hidden in output, from one list [B-16]", () => {
    expect(OPERATOR_VARIABLES).toEqual(expect.arrayContaining(["TOLLGATE_KEY", "TOLLGATE_ADMIN_TOKEN"]));
    for (const variable of OPERATOR_VARIABLES) {
      const value = `value-of-${variable}`;
      expectFault(setEnv({ [variable]: value, KEY: value }), `${GATEWAY}: runtimes.claude.key`, variable);
      environmentOf(prepare(put(".env", `${variable}=${value}`)).path);
      expect(redact(`It said ${value}.`)).toBe("It said [redacted].");
    }
  });
});

describe("prices and budgets", () => {
  const counts = {
    jobs: { day: 25 },
    jobs_per_issue: { day: 5 },
    turns: { day: 1000 },
    turns_per_speaker: { day: 100 },
  };
  const ownPrice = (model) => append(GATEWAY, `[prices."${model}"]\ninput = 1\noutput = 2`);

  it("cap money where the price is listed, and tokens where it is unknown", () => {
    const { acme, beta } = load();
    expect(beta.price).toMatchObject({ input: 3, output: 15, cache_read: 0.3, cache_write: 3.75 });
    expect(beta.budget).toEqual({ ...counts, tokens: {}, usd: { day: 50 } });
    expect(acme.price).toBeNull();
    expect(acme.budget).toEqual({ ...counts, tokens: { day: 10_000_000 }, usd: {} });
  });

  it("take the operator's price over the listed one, and the price of a tenant's own model", () => {
    const { acme, beta } = load(ownPrice("qwen"), ownPrice("claude-sonnet-4-5"));
    expect([acme.price, beta.price]).toEqual(Array(2).fill({ input: 1, output: 2 }));
    expect(load(append(BETA, 'model = "claude-haiku-4-5"')).beta.price).toMatchObject({ input: 1, output: 5 });
  });

  it("do not lend a vendor's price to another server that uses the model's name", () => {
    const compatible = swap(GATEWAY, '"anthropic"', '"openai-compatible"\nurl = "http://127.0.0.1:8080/v1"');
    expect(load(compatible).beta.price).toBeNull();
  });

  it("keep the daily default beside a longer cap, and let a day be zero", () => {
    const { budget } = load(append(BETA, "[budget]\nturns = { month = 8000 }\nusd = { day = 0 }")).beta;
    expect(budget).toMatchObject({ turns: { day: 1000, month: 8000 }, usd: { day: 0 } });
  });
});

describe("instructions", () => {
  const persona = (text) => instructionsOf(load(put(PERSONA, text)).acme).split("\n\n---\n\n# About")[0];

  it("are the parts in their declared order, the guidance, and the safety tail last [C-1]", () => {
    const { acme } = load(
      swap(SERVICE, `"${PERSONA}"`, `"z.md", "${PERSONA}"`),
      put("services/z.md", "First.\n"),
      put(PERSONA, "Second.\n"),
      put("personas/safety.md", "Last.\n"),
    );
    const guidance = guidanceFor("acme").split("\n")[2].trim();
    expect(instructionsOf(acme)).toBe(
      `First.\n\n---\n\nSecond.\n\n---\n\n# About this team\n\n${guidance}\n\n---\n\nLast.`,
    );
  });

  it("differ between tenants by their guidance alone, whatever a tenant is called [C-3]", () => {
    const copy = ({ path }) => cpSync(join(path, "tenants/beta"), join(path, "tenants/internal"), { recursive: true });
    const { acme, internal } = load(
      copy,
      swap("tenants/internal/tenant.toml", "-2", "-3"),
      put("tenants/internal/guidance.md", guidanceFor("internal")),
    );
    expect(instructionsOf(internal).replaceAll("of internal", "of acme")).toBe(instructionsOf(acme));
  });

  it("lose front matter only when it opens the file and is closed [A-9]", () => {
    expect(persona("---\nname: skill\n---\nBody.\n---\nMore.")).toBe("Body.\n---\nMore.");
    for (const kept of ["---\nname: skill\nBody.", "Body.\n---\nname: skill\n---\nMore."]) {
      expect(persona(kept)).toBe(kept);
    }
  });

  it("hold no comment from the guidance, and comments do not count towards its length [A-8]", () => {
    const commented = load(append(GUIDANCE, "<!-- private\nnote -->Shown.<!-- never closed, and private")).acme;
    expect(commented.guidance.text).toMatch(/Shown\.$/);
    expect(instructionsOf(commented)).not.toMatch(/private|slug/);
    const padded = (text) => swap(GUIDANCE, /\n.*/s, `\n<!-- ${"padding ".repeat(99)} -->${text}`);
    expectFault(padded("x".repeat(399)), GUIDANCE, "399 bytes");
    expect(load(padded("é".repeat(200))).acme.guidance.text).toHaveLength(200);
  });

  it("have a digest that follows what the model reads, and a short label [C-7]", () => {
    const of = (...changes) => fingerprint(instructionsOf(load(...changes).acme));
    expect(of(append(GUIDANCE, "<!-- a note -->"))).toEqual(of());
    expect(of(append(GUIDANCE, "More.")).sha256).not.toBe(of().sha256);
    expect(fingerprint("abc")).toEqual({
      sha256: "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
      label: "ba7816bf8f01cfea",
    });
  });

  it("need guidance, and no key makes it optional [C-2]", () => {
    expectFault(remove(GUIDANCE), GUIDANCE, "does not exist");
    expectFault(swap(SERVICE, "{", '{"guidance":"optional",'), `${SERVICE}: guidance`, "unknown");
  });

  it("take guidance only from its one path, marked for this tenant and service [B-15]", () => {
    expectFault(put(GUIDANCE, guidanceFor("beta")), GUIDANCE, 'the tenant "beta"');
    expectFault(put(GUIDANCE, guidanceFor("acme", "other")), GUIDANCE, 'the service "other"');
    expectFault(swap(GUIDANCE, " service: assistant", ""), GUIDANCE, "no service");
    expectFault(swap(ACME, "rooms", 'guidance = "../beta/guidance.md"\nrooms'), `${ACME}: guidance`, "unknown");
  });

  it("take the older marker, and facts in their order", () => {
    const guidanceWith = (marker) => load(swap(GUIDANCE, /.*/, `\n<!-- ${marker} -->`)).acme.guidance;
    expect(guidanceWith("client-guidance v1 slug: acme")).toEqual(load().acme.guidance);
    expect(guidanceWith('tenant-guidance v1 slug: acme service: assistant facts: ["b","a"]').facts).toEqual(["b", "a"]);
  });

  it("have no default service or persona to fall back on [C-5]", () => {
    expectFault(swap(ACME, /service.*/, ""), `${ACME}: chat.service`, "missing");
    expectFault(remove("services"), `${ACME}: chat.service`, `Add ${SERVICE}`);
    expectFault(swap(SERVICE, `"${PERSONA}"`, ""), `${SERVICE}: composition.parts`, "at least 1");
    expectFault(remove(PERSONA), `${SERVICE}: composition.parts.0`, "does not exist");
    expectFault(put(PERSONA, " \n"), `${SERVICE}: composition.parts.0`, "empty");
    expectFault(put(PERSONA, "---\nname: skill\n---\n"), `${SERVICE}: composition.parts.0`, "front matter");
  });
});

describe.each([GATEWAY, ACME, SERVICE, GUIDANCE, PERSONA])("%s", (file) => {
  it("reads the same with a byte-order mark and CRLF", () => {
    expect(load(rewrite(file, (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`))).toEqual(load());
  });

  it("is refused as UTF-16, with the way to save it", () => {
    expect(refusal(rewrite(file, (text) => Buffer.from(`\ufeff${text}`, "utf16le")))).toContain("Save it as UTF-8");
  });
});
