import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";

const executablePath =
  process.env.TOLLGATE_CHROMIUM ??
  process.env.PATH?.split(delimiter)
    .flatMap((folder) => ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)))
    .find(existsSync);

/** Under CI a missing browser is a failure. */
export const lacksBrowser = !executablePath && !process.env.CI;

export const startBrowser = () => chromium.launch({ executablePath });

/** A tab with storage of its own. `faults` gathers its uncaught errors and breaches of the content-security policy. */
export async function openTab(browser, options) {
  const page = await browser.newPage(options);
  const faults = [];
  page.setDefaultTimeout(20_000);
  page.on("pageerror", (error) => faults.push(error.message));
  await page.exposeFunction("reportBreach", (directive) => faults.push(directive));
  await page.addInitScript(() => {
    /** @type {any} */
    const window = globalThis;
    window.addEventListener("securitypolicyviolation", (event) => window.reportBreach(event.effectiveDirective));
  });
  return { page, faults };
}
