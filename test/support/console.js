// What the console's tests do again and again.
import { expect, onTestFinished } from "vitest";
import { openTab } from "./browser.js";
import { until } from "./cli.js";

export const follow = (page, name) => page.getByRole("link", { name, exact: true }).click();
export const press = (within, name) => within.getByRole("button", { name, exact: true }).click();

/** The test fails if the page throws, or breaches its policy. */
export async function openPage(browser, link, options) {
  const { page, faults } = await openTab(browser, options);
  onTestFinished(async () => {
    await page.close();
    expect(faults).toEqual([]);
  });
  await page.goto(link);
  return page;
}

/** The answer is paid for, and then the chat refuses it. */
export async function parkAnswer({ gateway, telegram, model }, tenant, chat, question) {
  const before = (await gateway.entries(tenant)).length;
  const release = model.hold(question);
  telegram.say({ chat, text: `/ask ${question}` });
  await until(() => model.billed().includes(question));
  telegram.setChatState(chat, "kicked");
  await telegram.delivered();
  release();
  const entry = (await gateway.settled(tenant, before + 1)).at(-1);
  telegram.restore(chat);
  await telegram.delivered();
  expect(entry.outcome).toBe("needs-operator");
  return entry;
}
