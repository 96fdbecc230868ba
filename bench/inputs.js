const filled = (text, bytes) => text.repeat(Math.ceil(bytes / text.length)).slice(0, bytes);

const MARKDOWN = `## The next step

The report is **ready for review**, and the [summary](https://example.com/summary) lists what changed since the last
one. Most of the work went into the import, which now checks each line before it stores any of them.

- Run \`import --check\` first, and read what it prints.
- Keep the old file until *both* totals agree.

\`\`\`sh
import --check accounts.csv
\`\`\`

`;

export const SMALL = {
  persona: filled("You answer a team's questions, briefly and plainly. ", 1000),
  question: "What changed in the report since last week?",
  answer: "The totals now include **refunds**, and the import checks each line first.",
};

export const LARGE = {
  persona: filled("You answer a team's questions, briefly and plainly. ", 25_000),
  question: filled("Here is one more line of the log that I would like explained. ", 30_000),
  answer: MARKDOWN.repeat(Math.ceil(12_000 / MARKDOWN.length)),
};

export const RUNTIMES = { ironclaw: "IronClaw", "model-api": "model API" };
