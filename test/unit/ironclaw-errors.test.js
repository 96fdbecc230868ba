import { expect, it, vi } from "vitest";
import { connectMember } from "../../shared/runtimes/ironclaw/turns.ts";
import { IronClawSimulator } from "../../simulators/ironclaw/index.ts";

it("reads IronClaw's plain-text errors and its JSON ones, and tells them apart [G-3]", async () => {
  const claw = new IronClawSimulator();
  const { token } = claw.addMember();
  let isJson;
  vi.stubGlobal("fetch", async (url, init) => {
    const response = await claw.fetch(new Request(url, init));
    isJson = response.headers.get("content-type").includes("json");
    return response;
  });
  async function submit(key, input, credential = token) {
    /** @type {any} */
    const [member, options] = [{ url: "https://ironclaw.test", credential }, { waitMs: 5000 }];
    const body = JSON.stringify({ model: "test/model", input });
    /** @type {any} */
    const { kind, cause, error } = await connectMember(member).submit({ key, body, threadId: null }, options);
    return [isJson ? "JSON" : "text", error?.status, cause ?? kind];
  }

  expect(await submit("a", "One?")).toEqual(["JSON", undefined, "answered"]);
  expect(await submit("b", "One?", "wrong")).toEqual(["text", 401, "runtime-credential"]);
  expect(await submit("c:d", "One?")).toEqual(["JSON", 400, "runtime-rejected"]);
  expect(await submit("a", "Two?")).toEqual(["JSON", 409, "key-conflict"]);
  claw.faults.next("create", "plain-429");
  expect(await submit("e", "One?")).toEqual(["text", 429, "deferred"]);
  claw.faults.next("create", "capacity-429");
  expect(await submit("f", "One?")).toEqual(["JSON", 429, "thread-busy"]);
});
