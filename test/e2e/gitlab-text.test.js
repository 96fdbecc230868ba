import { afterAll, describe, expect, it } from "vitest";
import { firstText } from "../../shared/domain/jobs/pull-request.ts";
import { plainRecipe } from "../../shared/domain/jobs/request.ts";
import { finalComment, pullWording, reviewText } from "../../shared/domain/jobs/status-comment.ts";
import { ok, startBench } from "../support/forge-bench.js";
import { gitlab } from "../support/forges/gitlab.js";

const PHRASES = ["@pi", "go go"];
const MAX_SUMMARY = 4000;
const MAX_TITLE = 200;

const server = await gitlab.start();
afterAll(() => server.stop());
const { simulator } = server;
const { forge, repo } = await startBench(gitlab.wire, server);
const issue = { number: await repo.openIssue("stranger"), isPull: false };
const reviewed = await repo.openPull("writer");
const head = "pi/issue-1";
await repo.commit("bot", { "fix.txt": "fix" }, { branch: head, from: "main" });

const comment = (body) => forge.postComment(repo, issue, body);
const review = (request) => forge.postReview(repo, reviewed.number, reviewed.sha, request);
const open = (pull) => forge.openPullRequest(repo, { head, base: "main", draft: false, ...pull });
const remarkOf = (body) => ({ body: "Overall", comments: [{ path: "change.txt", line: 1, body }] });

async function editStatus(text) {
  const { id } = (await comment("Under way")).value;
  return forge.editComment(repo, issue, id, text);
}

function story(result, title = "An issue") {
  const event = { subject: { number: issue.number, title, pull: null } };
  return {
    id: 1,
    request: { origin: { kind: "event", event, matched: {}, replica: null }, recipe: plainRecipe("fix", null) },
    calls: [],
    branch: head,
    result: { summary: "", comments: [], ...result },
    phrases: PHRASES,
    dialect: gitlab.wire.dialect,
  };
}
const pullRequestText = (job) => firstText(pullWording(job, { kind: "done" }));
const concluded = (result) => finalComment(story(result), { kind: "done" });

/** Each place where outside text lands: posted as the reporter words it, and posted as it is. */
const PLACES = {
  summary: [(summary) => editStatus(concluded({ summary }).text), editStatus],
  comment: [(text) => comment(concluded({ comments: [text] }).notes[0]), comment],
  "review's body": [
    (body) => review(reviewText({ body, comments: [] }, PHRASES)),
    (body) => review({ body, comments: [] }),
  ],
  "review's remark": [(text) => review(reviewText(remarkOf(text), PHRASES)), (text) => review(remarkOf(text))],
  "review as a comment": [(text) => comment(concluded({ review: remarkOf(text) }).notes[0]), comment],
  description: [
    (body) => open(pullRequestText(story({ pullRequest: { title: "Fix", body } }))),
    (body) => open({ title: "Fix", body }),
  ],
  "summary as a description": [
    (summary) => open(pullRequestText(story({ summary }))),
    (body) => open({ title: "Fix", body }),
  ],
};
const TITLES = {
  title: [
    (title) => open(pullRequestText(story({ pullRequest: { title, body: "" } }))),
    (title) => open({ title, body: "" }),
  ],
  "copied title": [(title) => open(pullRequestText(story({}, title))), (title) => open({ title, body: "" })],
};

/** Posts once, and gives what GitLab made of it. */
async function effectsOf(post, text) {
  const notes = () => [...repo.topic(issue).comments, ...repo.topic(reviewed.number).comments];
  const before = { notes: new Set(notes()), pulls: repo.held.pulls.length, actions: simulator.quickActions.length };
  const answer = await post(text);
  const pulls = repo.held.pulls.slice(before.pulls);
  for (const pull of pulls) pull.state = "closed";
  const written = [...notes().filter((note) => !before.notes.has(note)), ...pulls];
  const shown = written.map(({ title, body }) => `${title ?? ""}\n${body}`).join("\n");
  return {
    answer,
    quickActions: simulator.quickActions.slice(before.actions).map(({ name }) => name),
    closed: pulls.flatMap((pull) => simulator.wouldClose(pull)).filter((reference) => reference !== `#${issue.number}`),
    phrases: PHRASES.filter((phrase) => shown.replaceAll(`with \`${phrase}\``, "").includes(phrase)),
  };
}

async function expectInert([reported, raw], text, effect) {
  const inert = { answer: { kind: "ok" }, quickActions: [], closed: [], phrases: [] };
  expect(await effectsOf(reported, text), JSON.stringify(text)).toMatchObject(inert);
  expect((await effectsOf(raw, text))[effect], `raw ${JSON.stringify(text)}`).not.toEqual([]);
}

describe("text that an agent or an issue's author wrote, on GitLab", () => {
  it.for(Object.entries(PLACES))("runs no quick action from a %s", async ([, place]) => {
    for (const text of [
      "/merge\nDone",
      "Done\n/APPROVE",
      "Done\n\r/cl\rose",
      "Done\r\n/label ~pi:fix\r\n",
      "```\ncode\n```\n/target_branch release",
      "~~~~\n```\n~~~~\n/assign me",
      "`a\n\n/merge\n\nb`",
    ])
      await expectInert(place, text, "quickActions");
  });

  it.for(Object.entries({ ...PLACES, ...TITLES }))("repeats no trigger phrase in a %s", async ([, place]) => {
    for (const text of ["@pi fix this", "mail@pi", "`@pi", "go go go"]) await expectInert(place, text, "phrases");
  });

  const { description, "summary as a description": fromSummary } = PLACES;
  it.for(Object.entries({ description, summary: fromSummary, ...TITLES }))(
    "closes no other issue from a merge request's %s",
    async ([, place]) => {
      for (const text of [
        "Closes #7",
        "fixing: issues #1, #7 and #8",
        "Implements acme/platform/other#7",
        `Resolved${" ".repeat(40)}#7`,
        `closes ${server.url}/acme/other/-/issues/7`,
        "Fixes GL-7",
        "Fixes [issue:7]",
        "`fixes #7`",
        "```\nfixes #7\n```",
      ])
        await expectInert(place, text, "closed");
    },
  );

  it("still closes the job's own issue", async () => {
    const { value } = await open(pullRequestText(story({ summary: "Fixes #7" })));
    expect(simulator.wouldClose(repo.topic(value.number))).toEqual([`#${issue.number}`]);
    await repo.edit("owner", value.number, { state: "closed" });
  });

  it("does not come alive by being cut, trimmed or cleaned", async () => {
    const endingAt = (length, end) => end.padStart(length, "x");
    for (const [place, written, left, effect] of [
      [PLACES.summary, `${endingAt(MAX_SUMMARY, "\n/merge")}d/file`, "x\n/merge …", "quickActions"],
      [PLACES["review's remark"], `${endingAt(MAX_SUMMARY, " @pi")}xel`, "x @pi …", "phrases"],
      [TITLES.title, `${endingAt(MAX_TITLE, " fixes #7")}abc`, "x fixes #7 …", "closed"],
      [TITLES["copied title"], "fixes\n\t#7", "fixes #7", "closed"],
      [PLACES.comment, " \n    /merge\nDone", "/merge\nDone", "quickActions"],
      [PLACES.comment, "Done\n\0/merge", "Done\n/merge", "quickActions"],
      [PLACES.description, "fi\0xes #7", "fixes #7", "closed"],
    ]) {
      const [reported, raw] = place;
      await expectInert([() => reported(written), raw], left, effect);
    }
  });

  it("keeps a title that disarming has lengthened within GitLab's limit", async () => {
    const pull = pullRequestText(story({ verified: false }, "@a ".repeat(100)));
    expect(pull.title.length).toBeGreaterThan(255);
    expect((await effectsOf(open, pull)).answer).toMatchObject(ok({ number: expect.any(Number) }));
  });
});

describe("the simulator's quick actions", () => {
  it("are carried out and taken from the text", async () => {
    const topic = { number: await repo.openIssue("stranger"), isPull: false };
    await forge.postComment(repo, topic, 'Bye\n/label ~a ~"b c"\n/Close');
    expect(repo.topic(topic)).toMatchObject({ labels: ["a", "b c"], state: "closed", comments: [{ body: "Bye" }] });
  });

  it.for(["```\n/close\n```", "> /close", "`a\n/close\nb`", "See /close", "/closet", "<div>\n/close\n</div>"])(
    "are not found in %j",
    async (text) => {
      expect((await effectsOf(comment, text)).quickActions).toEqual([]);
    },
  );
});
