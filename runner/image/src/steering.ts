import type { AgentJob } from "./agents/agent.ts";
import { promptForComment } from "./prompt.ts";
import { withdrawQuestion } from "./requests.ts";

const WITHDRAWN =
  "Your question has not been posted. If the comment below does not answer it, call request_answer again.\n\n";

/** Comments that come while the agent works. One that never reaches the model becomes a job of its own, so a failed look loses nothing. */
export class Steering {
  readonly #job: AgentJob;
  readonly #given = new Set<string>();

  constructor(job: AgentJob) {
    this.#job = job;
  }

  /** A message for each comment that the agent has not had yet. */
  async newMessages(): Promise<string[]> {
    const { spec, broker, log } = this.#job;
    const comments = spec.event ? await broker.newComments() : [];
    return comments
      .filter(({ mark }) => !this.#given.has(mark))
      .map((comment) => {
        this.#given.add(comment.mark);
        log.line(`== Passing on a new comment from ${comment.actor}`);
        return (withdrawQuestion() ? WITHDRAWN : "") + promptForComment(comment);
      });
  }
}
