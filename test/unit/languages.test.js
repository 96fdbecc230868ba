import { describe, expect, it, onTestFinished } from "vitest";
import { loadDirectory } from "../../cli/directory/load.ts";
import { render } from "../../shared/channels/telegram/render.ts";
import { languageFile } from "../../shared/config/languages.ts";
import { overBudgetNotice, roomIdNotice } from "../../shared/domain/chat/notices.ts";
import { en } from "../../shared/domain/language/en.ts";
import { BUILT_IN, formsOf, placeholdersOf, wordsIn } from "../../shared/domain/language/words.ts";
import { Directory } from "../support/directory.js";
import { mapValues } from "../support/map-values.js";

describe.each([...BUILT_IN])("the built-in language %s", (tag, catalogue) => {
  const commandsIn = (text) => [...text.matchAll(/`(\/\w+)/g)].map(([, command]) => command);
  const outline = (sentence) => [
    ...new Set(formsOf(sentence).map((text) => [placeholdersOf(text).sort(), commandsIn(text)].join(" "))),
  ];

  it("has every sentence, with the placeholders and commands of the English one", () => {
    expect(mapValues(catalogue, outline)).toEqual(mapValues(en, outline));
  });

  it("would pass as an operator's file", () => {
    expect(languageFile().safeParse(catalogue).error).toBeUndefined();
  });

  it.skipIf(tag === "en")("leaves no sentence in English", () => {
    const isUntranslated = (key) => catalogue[key] === en[key] && / \w+ /.test(en[key]);
    expect(Object.keys(en).filter(isUntranslated)).toEqual([]);
  });
});

describe("a sentence", () => {
  it("is the operator's, or else the built-in language's, or else English", () => {
    const wording = { ask_again: "Own." };
    const both = (tag) => [wordsIn({ tag, wording })("ask_again"), wordsIn({ tag, wording })("retry_button")];
    expect(["de", "de-CH", "pl"].map(both)).toEqual([
      ["Own.", "Erneut versuchen"],
      ["Own.", "Erneut versuchen"],
      ["Own.", "Retry"],
    ]);
  });

  it("takes the plural form of the language that it is written in", () => {
    const wording = { minutes: { one: "{count} минута", few: "{count} минуты", other: "{count} минут" } };
    const words = wordsIn({ tag: "ru", wording });
    expect([21, 3, 5].map((count) => words("minutes", { count }))).toEqual(["21 минута", "3 минуты", "5 минут"]);
    expect(words("seconds", { count: 21 })).toBe("21 seconds");
  });

  it("is put together from parts in its own word order", () => {
    /** @type {any} */
    const shortfall = { kind: "refused", cap: { meter: "usd", period: "week" } };
    expect(["de", "es"].map((tag) => overBudgetNotice(wordsIn({ tag }), shortfall))).toEqual([
      "Das wöchentliche Ausgabenbudget dieses Teams reicht für keine weitere Frage. Es wird am Montag (UTC) zurückgesetzt.",
      "El presupuesto de gasto semanal de este equipo no alcanza para otra pregunta. Se restablece el lunes (UTC).",
    ]);
  });

  it("keeps outside text as text", () => {
    const words = wordsIn({ tag: "en", wording: { speaker_id: "`/id` says {speaker}, and {speaker}." } });
    const speaker = "$& {speaker} `[a](https://a.test) **b**";
    const [{ text, entities }] = render(roomIdNotice(words, "r", speaker, true));
    expect(text).toBe(`This room's id is r. /id says ${speaker}, and ${speaker}.`);
    expect(entities.map(({ type }) => type)).toEqual(Array(4).fill("code"));
  });
});

describe("a directory", () => {
  function load(files, { language = undefined, defaults = {} } = {}) {
    const directory = new Directory({
      defaults,
      channels: { bot: { kind: "telegram", token: "7001:token", webhook_secret: "secret" } },
      runtimes: { claude: { kind: "anthropic", key: "key", model: "claude-sonnet-4-5" } },
      tenants: { acme: { language, rooms: ["bot:-1"], chat: { runtime: "claude" } } },
      files,
    });
    onTestFinished(() => directory.remove());
    try {
      return loadDirectory(directory.path, null);
    } catch (error) {
      return error.faults.map(({ file, key, problem, fix }) => `${file} ${key}: ${problem} ${fix}`);
    }
  }

  it("adds a language by a file, which no tenant's plan repeats", () => {
    const file = 'ask_again = "Zapytaj ponownie."\n[minutes]\nfew = "{count} minuty"\nother = "{count} minut"';
    const { plan } = load({ "languages/pl.toml": file }, { defaults: { language: "pl" } });
    expect(plan).toMatchObject({
      defaultLanguage: "pl",
      languages: { pl: { ask_again: "Zapytaj ponownie.", minutes: { few: "{count} minuty" } } },
      tenants: [{ language: "pl" }],
    });
    expect(JSON.stringify(plan.tenants)).not.toContain("Zapytaj");
  });

  it.each([
    ['ask_agian = "x"', "ask_agian: This key is unknown."],
    ['ask_agian = "x"', "Did you mean ask_again? See docs/guides/languages.md."],
    ['too_long = "Max {size}"', "too_long: The placeholder {size} is unknown. This sentence can use {limit}."],
    ['help = "Hi {name}"', "help: The placeholder {name} is unknown. This sentence takes no placeholder."],
    ['minutes = "{n} min"', "minutes: The placeholder {n} is unknown."],
    ['minutes = { one = "{n} min", other = "min" }', "minutes.one: The placeholder {n} is unknown."],
    ['minutes = { one = "min" }', "Write it as text in quotes, or as plural forms"],
    ['minutes = { once = "min", other = "min" }', "minutes.once: This key is unknown."],
    ['too_long = "Max {{limit}}"', "too_long: A brace belongs to no placeholder."],
    ['room_id = "It is `{room}`"', "room_id: A placeholder is inside code"],
    ["room_id = 'It is \\{room}'", "room_id: A placeholder is inside code"],
    ['stopped = " "', "It must not be empty."],
    [`retry_button = "${"x".repeat(76)}"`, "retry_button: It is too large. Give at most 75."],
    [
      Object.keys(en)
        .slice(-40)
        .map((key) => `${key} = "${"x".repeat(2000)}"`)
        .join("\n"),
      "more than 64 KiB",
    ],
  ])("names the fault in a language's file (%#)", (text, fault) => {
    expect(load({ "languages/de.toml": text })).toEqual([expect.stringContaining(fault)]);
  });

  it("refuses a language that is neither built in nor in a file, where it was asked for", () => {
    const fault = 'There is no language "fr". Use "en" or "de" or "es". Or: Add languages/fr.toml.';
    expect(load({}, { language: "fr" })).toEqual([`tenants/acme/tenant.toml language: ${fault}`]);
    expect(load({}, { defaults: { language: "fr" } })).toEqual([`tollgate.toml defaults.language: ${fault}`]);
    expect(load({}, { language: "es-MX" }).plan.tenants).toMatchObject([{ language: "es-MX" }]);
  });

  it.each(["German", "DE", "pt_BR", "pt-br"])("refuses %s as a tag", (tag) => {
    const faults = load({ [`languages/${tag}.toml`]: "" }, { language: tag });
    expect(faults).toEqual(Array(2).fill(expect.stringContaining("Write a language tag")));
  });
});
