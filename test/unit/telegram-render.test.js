import { describe, expect, it } from "vitest";
import { fromMarkdown } from "../../shared/channels/telegram/markdown.ts";
import { render, withoutFormatting } from "../../shared/channels/telegram/render.ts";
import { sendableToTelegram } from "../support/sendable.js";

const endOf = (entity) => entity.offset + entity.length;
const textOf = (parts) => parts.map((part) => part.text).join("\n");
const spans = ({ text, entities }) =>
  entities.map((e) => [e.type, text.slice(e.offset, endOf(e)), e.url ?? e.language].filter(Boolean).join(":"));

describe("formatting", () => {
  it.each([
    ["Just words.", "Just words.", []],
    ["😀 **a *b*** ~~c~~ `d`", "😀 a b c d", ["bold:a b", "italic:b", "strikethrough:c", "code:d"]],
    ["# A `b` **c**\ntext\n\n---", "A b c\n\ntext\n\n———", ["bold:A ", "code:b", "bold: c"]],
    ["```ts a.ts\nif (a)\n\t@b &amp;\n```", "a.ts\nif (a)\n\t@b &amp;", ["pre:if (a)\n\t@b &amp;:ts"]],
    ["Title\n===\ntext", "Title\n\ntext", ["bold:Title"]],
    ["> a\n>> b", "a\n\nb", ["blockquote:a\n\nb"]],
    ["- a\n  1. b\n  1. c\n- [x] d\n- [ ] e", "• a\n   1. b\n   2. c\n☑ d\n☐ e", []],
    ["1990. a\n2005. b", "1990. a\n2005. b", []],
    ["\\*a\\* &lt;&copy;&#65;&amp;lt; &what; a&#13;b", "*a* &lt;&copy;&#65;&amp;lt; &what; a&#13;b", []],
    ["<b>a</b> <script>b</script>", "<b>a</b> <script>b</script>", []],
    ["[`a`](https://a.example/?b&amp;c 'd')", "a (d)", ["text_link:a:https://a.example/?b&c"]],
    ["![a](https://a.example/b.png)", "a", ["text_link:a:https://a.example/b.png"]],
    ["[a](tg://user?id=1) [b](http://intranet/) [c](javascript:x) [d](https://u:p@a.example)", "a b c d", []],
    ["[note]: unused", "[note]: unused", []],
    ["a|b\n-|-\n1|2|surplus", "a|b\n-|-\n1|2|surplus", ["pre:a|b\n-|-\n1|2|surplus"]],
    [" \n\u200b", "(empty answer)", []],
  ])("renders %j", (markdown, text, entities) => {
    expect(sendableToTelegram(render(markdown)).map((part) => [part.text, spans(part)])).toEqual([[text, entities]]);
  });

  it("aligns a table in a pre block", () => {
    const table = "| name |   n |\n|------|-----|\n| 日本 | 100 |";
    expect(render("name|n\n-|-:\n**日本**|100").map(spans)).toEqual([[`pre:${table}`]]);
  });
});

describe("mentions and commands", () => {
  it("shows them as code, and breaks them in the plain resend", () => {
    const [part] = sendableToTelegram(render("**ask @admin** or /stop `@here` [@team](https://a.example)"));
    expect(spans(part).slice(0, 4)).toEqual(["bold:ask ", "code:@admin", "code:/stop", "code:@here"]);
    expect(withoutFormatting(part)).toEqual({
      text: "ask @\u2060admin or /\u2060stop @\u2060here @\u2060team (https://a.example/)",
      entities: [],
    });
  });

  it.each([
    "ops@a.example",
    "https://a.example/@name/_a_?b=/c",
    "/usr/local/bin and/or pkg/__init__.py",
    "src/*/lib/*.ts",
    "C:\\app\\.env",
  ])("leaves %s exact", (text) => {
    const [part] = render(text);
    expect([part.text, withoutFormatting(part).text]).toEqual([text, text]);
  });
});

describe("long answers", () => {
  it("measures the rendered text and cuts it between lines [E-15]", () => {
    expect(render(`**${"a".repeat(4096)}**`)).toHaveLength(1);
    const code = Array.from({ length: 600 }, (_, line) => `let v${line} = ${line};`).join("\n");
    const parts = sendableToTelegram(render(`\`\`\`js\n${code}\n\`\`\``));
    expect(textOf(parts)).toBe(code);
    expect(parts.map(spans)).toEqual([0, 1, 2].map((index) => [`pre:${parts[index].text}:js`]));
  });

  it.each([1, 900])("keeps every link when paths are %i long", (length) => {
    const urls = Array.from({ length: 250 }, (_, index) => `https://a.example/${index}/${"p".repeat(length)}`);
    const parts = sendableToTelegram(render(urls.map((url) => `- [link](${url})`).join("\n")));
    expect(parts.flatMap((part) => part.entities.map((entity) => entity.url))).toEqual(urls);
  });

  const fill = (unit) => unit.repeat((256 * 1024) / unit.length);
  it.each([
    ...["*", "[", "`", ">", "- ", ">_", "*a)", "[a](", "- a\n", "@ab ", "`a` "].map((unit) => [unit, fill(unit)]),
    ["many costly paragraphs", fill(`${">_".repeat(300)}\n\nx`)],
    ["tables without a gap", fill("a|b\n-|-\n\t")],
    ["a list that starts like a rule", `${"- ".repeat(5000)}${"a|b\n-|-\n- ".repeat(1000)}`],
    ["a sparse table", `${"|a".repeat(9000)}\n${"|-".repeat(9000)}\n${"b\n".repeat(9000)}`],
    ["one URL used often", `[a]: https://a.example/${"p".repeat(2000)}\n\n${fill("[a]\n\n")}`],
  ])("stays compact on %j", (_, markdown) => {
    const parts = render(`${markdown}\n\nlast`);
    expect(sendableToTelegram(parts).length).toBeLessThan(200);
    expect(parts.at(-1).text).toMatch(/last$/);
  });
});

it("keeps the indentation of code that has no fence", () => {
  const text = "Fix:\ndef f(x):\n    if x:\n        return 2*x\n    return 0";
  expect(fromMarkdown(text).text).toBe(text);
});
