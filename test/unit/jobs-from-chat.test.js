import { expect, it } from "vitest";
import { askFromText, jobToStop } from "../../shared/domain/chat/message.ts";
import { answer } from "../../shared/domain/chat/notices.ts";
import { readOrder, reportForChat } from "../../shared/domain/jobs/from-chat.ts";
import { followUpsAllowed, plainRecipe } from "../../shared/domain/jobs/request.ts";
import { ENGLISH } from "../../shared/domain/language/words.ts";

it.each([
  ["shop  Mend it.\n\n    Keep `this`.", { repository: "shop", task: "Mend it.\n\n    Keep `this`." }],
  [" `acme/shop`,\nMend it", { repository: "acme/shop", task: "Mend it" }],
  ["acme/shop \n", null],
  ["`` Mend it", null],
  ["", null],
])("reads /job %j", (argument, order) => expect(readOrder(argument)).toEqual(order));

it("takes a /stop for a job's only when it has a number and nothing else", () => {
  const stops = ["12", "", "12 now"].map((argument) => jobToStop({ kind: "command", name: "stop", argument }));
  expect(stops).toEqual([12, null, null]);
  expect(["/stop 12", "/stop words?", "/jobs today?"].map((text) => askFromText(text).kind)).toEqual([
    "command",
    "question",
    "question",
  ]);
});

it("gives a room the agent's comments, and says when they were too long to show whole", () => {
  const link = { id: 1, repository: "acme/shop", pull_request: null };
  expect(reportForChat(ENGLISH, answer("Done.", ["One.", "Two."]), link)).toMatchObject({
    text: "Done.\n\nOne.\n\nTwo.",
    notes: [],
  });
  const { text, notes } = reportForChat(ENGLISH, answer("Done.", [`\`\`\`\n${"line\n".repeat(9000)}\`\`\``]), link);
  expect([text.length < 6100, text.endsWith("\n```"), notes]).toEqual([true, true, [ENGLISH("job_report_cut")]]);
});

it("lets a job from a chat start no follow-up, which its room would not be shown", () => {
  const allowed = (origin) =>
    followUpsAllowed(
      { repository: { id: "1" }, origin, recipe: plainRecipe("fix", "Mend it"), isByHand: false },
      { per_job: 2, depth: 1 },
    );
  expect([{ kind: "operator" }, { kind: "chat", asker: { channel: "slack", id: "U1" } }].map(allowed)).toEqual([2, 0]);
});
