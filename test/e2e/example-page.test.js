import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { expect, it, onTestFinished } from "vitest";
import { lacksBrowser, openTab, startBrowser } from "../support/browser.js";
import { Gateway } from "../support/gateway.js";
import { startModelApis } from "../support/services.js";

const PAGE = readFileSync(new URL("../../examples/chat.html", import.meta.url), "utf8");
const ANSWER = "Write <b>this</b> as it is.";

/** A customer's site, which keeps the key. Its tokens are for `tokensFor`. */
async function startSite(base, key) {
  const site = { url: "", tokensFor: "" };
  const server = createServer(async (request, response) => {
    if (request.url !== "/chat-token")
      return response.setHeader("content-type", "text/html").end(PAGE.replace("http://127.0.0.1:8787/v1", base));
    const made = await fetch(`${base}/browser_tokens`, {
      method: "POST",
      headers: { authorization: `Bearer ${key}` },
      body: JSON.stringify({ speaker: "ann", origin: site.tokensFor }),
    });
    return response.writeHead(made.ok ? 200 : 502).end(await made.text());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  site.url = site.tokensFor = `http://127.0.0.1:${/** @type {any} */ (server.address()).port}`;
  return site;
}

it.skipIf(lacksBrowser)("holds a conversation in the example page, and shows why it is refused", async () => {
  const apis = await startModelApis({ answer: () => ANSWER });
  const gateway = await Gateway.start({
    channels: {},
    runtimes: { model: apis.settings.anthropic },
    tenants: { acme: { rooms: [], chat: { runtime: "model" } } },
  });
  const browser = await startBrowser();
  onTestFinished(async () => void (await Promise.all([browser.close(), gateway.close(), apis.close()])));
  const { stdout } = await gateway.run("token create site --scope ask --tenant acme --turns 2".split(" "));
  const site = await startSite(`${gateway.url}/v1`, stdout.trim());
  const { page, faults } = await openTab(browser);
  await page.goto(site.url);
  const ask = async (question) => {
    await page.getByLabel("Your question").fill(question);
    await page.getByRole("button").click();
    await page.locator("button:enabled").waitFor();
    return page.locator("#log p").last().textContent();
  };

  expect(await ask("First question")).toBe(ANSWER);
  site.tokensFor = "https://app.example.com";
  expect(await ask("From the wrong site")).toBe("This token works only on https://app.example.com.");
  site.tokensFor = site.url;
  expect(await ask("Second question")).toBe(ANSWER);
  expect(await ask("One too many")).toMatch(/^This app's monthly question budget does not cover/);
  expect(apis.runs).toHaveLength(2);
  expect(apis.runs[1].rawBody).toMatch(/First question.*as it is.*Second question/s);
  expect(faults).toEqual([]);

  site.tokensFor = "no site at all";
  expect(await ask("With no token")).toBe("The chat is not available. Try again later.");
  site.tokensFor = site.url;
  await page.route("**/chat/completions", (route) => route.abort());
  expect(await ask("With no gateway")).toBe("The connection was lost. Ask again.");
});
