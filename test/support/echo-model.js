import { onTestFinished } from "vitest";
import { startModelApis } from "./services.js";

const questionIn = (input) => JSON.parse(input.match(/^USER MESSAGE: (.*)$/m)[1]);

export const answerTo = (question) => `Answer: ${question.slice(0, 40).trim()}`;

/** A model API that answers with `answerTo`, unless `scripted` has an answer for the question. */
export async function startEchoModel() {
  const scripted = new Map();
  const held = new Map();
  const model = await startModelApis({
    answer: (input) => scripted.get(questionIn(input)) ?? answerTo(questionIn(input)),
  });
  const respond = model.fetch;
  return Object.assign(model, {
    scripted,

    async fetch(request) {
      const body = await request.clone().text();
      const response = await respond(request);
      for (const [words, released] of held) if (body.includes(words)) await released;
      return response;
    },

    /** Calls that hold these words are billed, and get no reply until the returned function is called. */
    hold(words) {
      const { promise, resolve } = Promise.withResolvers();
      held.set(words, promise);
      onTestFinished(() => resolve(undefined));
      return resolve;
    },

    /** The questions paid for, in order. */
    billed: () => model.runs.map(({ input }) => questionIn(input)),
    runOf: (question) => model.runs.findLast(({ input }) => questionIn(input) === question),
  });
}
