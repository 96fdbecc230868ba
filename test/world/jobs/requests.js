import { SECOND } from "../world.js";
import { shaOf } from "./git.js";

export const LABEL = "pi:fix";
export const PHRASE = "@pi";

/** Every text carries the number of its request, so that wherever it turns up it can be traced. */
export const taskOf = (id) => `task-${id}.`;
export const TASKS = /task-(\d+)\./g;

const issueOf = ({ model, people }, { repo, task }) => model.openIssue(people.stranger, repo, { title: task });
const says = (site, request, who, words) => site.model.comment(site.people[who], request.topic, `${PHRASE} ${words}`);

function comment(site, request) {
  request.topic ??= issueOf(site, request);
  site.act(request, () => says(site, request, request.by, request.task));
}

function label(site, request) {
  request.topic = issueOf(site, request);
  site.act(request, () => site.model.setLabels(site.people[request.by], request.topic, [LABEL]));
}

function pull(site, request) {
  const { model, people } = site;
  const { repo, task, by } = request;
  const branch = `topic-${request.id}`;
  model.commit(people[by], repo, { "change.txt": shaOf(task) }, branch, "main");
  site.act(request, () => {
    request.topic = model.openPull(people[by], repo, { title: task, branch });
  });
}

const anyAct = (site, request, random) => random.pick([comment, label, pull])(site, request);

function cancel(site, request, by) {
  const cancellation = { by, deliveries: [] };
  request.cancellations.push(cancellation);
  site.act(cancellation, () => says(site, request, by, "cancel"));
}

export function close(site, request, by) {
  const cancellation = { by, deliveries: [] };
  request.cancellations.push(cancellation);
  site.act(cancellation, () => site.model.edit(site.people[by], request.topic, { state: "closed" }));
  return cancellation;
}

/** A comment, and after a while `sequel`. */
const commentThen = (sequel) => (site, request, random) => {
  comment(site, request);
  site.later(random.below(random.pick([100, 3 * SECOND, 8 * SECOND])), () => sequel(site, request, random));
};

const job = (make, weight = 1) => ({ make, weight, by: "writer", isAllowed: true });
const unwelcome = (make, by) => ({ make, weight: 1, by, isAllowed: false });

/** The kinds of request. `make(site, request, random)` does it, and `weight` is how often a schedule has one. */
export const REQUESTS = {
  comment: job(comment, 2),
  label: job(label, 2),
  pull: job(pull, 2),
  // Its rule is written before the world starts.
  cron: job(() => {}, 2),
  redelivered: job((site, request, random) => {
    anyAct(site, request, random);
    site.later(random.below(random.pick([10, 30 * SECOND])), () => site.redeliver(request));
  }, 2),
  again: job(
    commentThen((site, { tenant, topic }, random) => comment(site, site.expect("comment", tenant, random, { topic }))),
  ),
  // The second comment comes when the first one's job is likely to be at work, or just ending.
  steered: job((site, request, random) => {
    comment(site, request);
    const { tenant, topic } = request;
    const by = random.pick(["colleague", "writer"]);
    site.later(random.below(random.pick([2, 9]) * SECOND), () =>
      comment(site, site.expect("comment", tenant, random, { topic, by })),
    );
  }, 3),
  closed: job(commentThen((site, request, random) => close(site, request, random.pick(["writer", "colleague"])))),
  withdrawn: job(commentThen((site, request) => close(site, request, "stranger"))),
  cancelled: job(
    commentThen((site, request, random) => cancel(site, request, random.pick(["writer", "colleague"]))),
    2,
  ),
  heckled: job(commentThen((site, request) => cancel(site, request, "stranger"))),
  // The forge fails to deliver the request, and delivers its cancellation.
  overtaken: job((site, request) => {
    request.topic = issueOf(site, request);
    site.undelivered(() => comment(site, request));
    site.later(2 * SECOND, () => cancel(site, request, "colleague"));
    site.later(20 * SECOND, () => site.redeliver(request));
  }),
  stranger: unwelcome(anyAct, "stranger"),
  reader: unwelcome(anyAct, "reader"),
  forged: unwelcome((site, request, random) => site.forging(request, () => anyAct(site, request, random)), "writer"),
};

/** What a job's container does, and how often. `fate` is what becomes of its first runner. */
export const CONDUCTS = {
  works: { weight: 5, calls: 2, pushes: true },
  ignores: { weight: 1, calls: 2, pushes: true, isDeaf: true },
  idles: { weight: 1, calls: 1, pushes: false },
  squanders: { weight: 1, calls: 9, pushes: true, filler: " and so on".repeat(700) },
  pries: { weight: 2, calls: 2, pushes: true, pries: true },
  dies: { weight: 1, calls: 2, pushes: true, fate: "dies" },
  stalls: { weight: 1, calls: 2, pushes: true, fate: "stalls" },
};

export const weighted = (table) => Object.entries(table).flatMap(([name, { weight }]) => Array(weight).fill(name));
