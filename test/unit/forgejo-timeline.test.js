import { afterEach, describe, expect, it, vi } from "vitest";
import { forgejo } from "../../shared/forges/forgejo/index.ts";
import { TimelineSimulator } from "../../simulators/forgejo/timeline.ts";

const SETTINGS = { kind: "forgejo", api_url: "https://forge.example.test", token: "token", webhook_secret: "secret" };
const REPO = { id: "1", name: "acme/widgets" };
const [SCHEDULED, CANCELLED] = ["pull_scheduled_merge", "pull_cancel_scheduled_merge"];
const forge = forgejo.connect(SETTINGS, new AbortController().signal);
afterEach(() => vi.unstubAllGlobals());

function serve(settings) {
  const timeline = Object.assign(new TimelineSimulator(), settings);
  vi.stubGlobal("fetch", async (url) => timeline.fetch(new Request(url)));
  return timeline;
}
const lands = () => forge.landsByItself(REPO, 1);
const ok = (value) => ({ kind: "ok", value });

describe.each([
  ["always pages", {}],
  ["has small pages", { largestPage: 20 }],
  ["pages only when asked", { alwaysPages: false }],
])("a server that %s", (_, settings) => {
  it.each([
    [0, 0],
    [31, 0],
    [120, 0],
    [3, 110],
    [3, 700],
  ])("shows a merge scheduled after %i comments and %i hidden rows, and its cancelling", async (count, hidden) => {
    const timeline = serve(settings);
    timeline.write("comment", { count });
    timeline.write("code", { count: hidden, isHidden: true });
    expect(await lands()).toEqual(ok(false));
    timeline.write(SCHEDULED);
    expect(await lands()).toEqual(ok(true));
    timeline.write("comment", { count: 60 });
    timeline.write(CANCELLED);
    expect(await lands()).toEqual(ok(false));
  });

  it("shows a scheduled merge that has pages of hidden rows on both sides", async () => {
    const timeline = serve(settings);
    timeline.write("code", { count: 150, isHidden: true });
    timeline.write(SCHEDULED);
    timeline.write("code", { count: 150, isHidden: true });
    expect(await lands()).toEqual(ok(true));
  });

  it.each([null, {}])("shows a label that was added late, with the pull request %j", async (pull) => {
    const timeline = serve(settings);
    timeline.write("comment", { count: 132 });
    const atMs = timeline.write("label", {
      fields: { body: "1", label: { name: "fix" }, user: { id: 3, login: "w" } },
    });
    const event = { act: { type: "labels", atMs }, actor: { id: "3" }, subject: { number: 1, labels: ["fix"], pull } };
    expect(await forge.labelsAdded(REPO, event)).toMatchObject(ok([{ id: "133", label: "fix" }]));
  });
});

it.each([false, true])(
  "does not say that nothing is scheduled if the end is out of reach (hidden: %s)",
  async (isHidden) => {
    const timeline = serve();
    timeline.write("comment", { count: 3100, isHidden });
    timeline.write(SCHEDULED);
    expect(await lands()).toEqual({ kind: "unknown" });
  },
);
