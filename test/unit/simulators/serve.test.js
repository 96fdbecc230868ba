import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { ModelApiSimulator } from "../../../simulators/model-apis/index.ts";
import { serve } from "../../../simulators/serve.ts";

const NativeResponse = Response;
let models;
let server;

beforeEach(async () => {
  models = new ModelApiSimulator();
  server = await serve(models);
});
afterEach(() => server.close());

function create(fields, signal) {
  const body = JSON.stringify({ model: "m", input: "hi", ...fields });
  return fetch(`${server.url}/v1/responses`, { method: "POST", body, signal });
}

it("serves over HTTP and leaves the globals alone", async () => {
  expect((await (await create()).json()).status).toBe("completed");
  expect(Response).toBe(NativeResponse);
});

it("drops the connection before the reply, or after part of it", async () => {
  models.faults.next("create", "run-then-hang-up");
  await expect(create()).rejects.toThrow("fetch failed");
  models.faults.next("create", "cut-stream");
  const response = await create({ stream: true });
  expect(response.status).toBe(200);
  await expect(response.text()).rejects.toThrow();
});

it("finishes the work of a client that has left", async () => {
  const client = new AbortController();
  Object.assign(models, { turnMs: 30, onRun: () => client.abort() });
  await expect(create({}, client.signal)).rejects.toThrow();
  await vi.waitFor(async () => {
    expect((await (await fetch(`${server.url}/v1/responses/resp_1`)).json()).status).toBe("completed");
  });
});
