import { expect, it } from "vitest";
import { admitToken, mayReach } from "../../shared/domain/tenancy/ask-tokens.ts";

const SITE = "https://app.example.com";
const KEY = { id: 7, name: "app#7", tenant: "acme", budget: { usd: 2, per: "day" }, expiresAtMs: 2000 };
const BROWSER = { speaker: "ann", origin: SITE, grants: [], expiresAtMs: 1000 };
const inBrowser = (changes, key = KEY) => admitToken(key, { ...BROWSER, ...changes }, changes?.origin ?? SITE, 0);

it.each([
  ["a key on a server", null, null, 1999, undefined],
  ["a key in a desktop application", null, "app://notes", 0, undefined],
  ["a key in a web page", null, SITE, 0, "origin_not_allowed"],
  ["an expired key", null, null, 2000, "invalid_api_key"],
  ["a browser token on its site", BROWSER, SITE, 999, undefined],
  ["a browser token on another site", BROWSER, `${SITE}.example.org`, 0, "origin_not_allowed"],
  ["a browser token on no site", BROWSER, null, 0, "origin_not_allowed"],
  ["an expired browser token", BROWSER, SITE, 1000, "expired_api_key"],
  ["a browser token of an expired key", { ...BROWSER, expiresAtMs: 3000 }, SITE, 2000, "invalid_api_key"],
])("judges %s", (_, browser, origin, nowMs, code) => {
  const judged = admitToken(KEY, browser, origin, nowMs);
  expect([judged.code, judged.tenant]).toEqual(code ? [code, undefined] : [undefined, "acme"]);
});

it("gives a browser token its key's budget, its own speaker, and only what was granted", () => {
  const { speaker, terms } = inBrowser({ grants: ["documents"] });
  expect([speaker, terms]).toEqual(["ann", { id: 7, budget: KEY.budget, grants: ["documents"] }]);
  expect([mayReach(terms, "documents"), mayReach(terms, "records")]).toEqual([true, false]);
  expect(mayReach(admitToken(KEY, null, null, 0).terms, "records")).toBe(true);
});

it("lets only a renewed browser token share another's idempotency keys", () => {
  expect(inBrowser({ expiresAtMs: 5 }).owner).toBe(inBrowser().owner);
  const tokens = [
    admitToken(KEY, null, null, 0),
    inBrowser(),
    inBrowser({ speaker: "bob" }),
    inBrowser({ grants: ["records"] }),
    inBrowser({ origin: "https://other.example.com" }),
    inBrowser({}, { ...KEY, id: 8 }),
  ];
  expect(new Set(tokens.map(({ owner }) => owner)).size).toBe(tokens.length);
});
