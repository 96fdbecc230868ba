import { expect, it } from "vitest";
import { disarm } from "../../shared/domain/jobs/disarm.ts";
import { fromHtml, toHtml } from "../../shared/forges/azure/html.ts";
import { isOurs, marked } from "../../shared/forges/marks.ts";

it.for([
  ["<div>one</div><div><br></div><div>two&nbsp;&amp;lt; &#x1F680;&#233;&euro;</div>", "one\n\ntwo &lt; 🚀é€"],
  ['<div><a href="#" data-vss-mention="version:2.0,1">@pi</a> go</div>', "@pi go"],
  [
    '<a href="https://a.example/?b&amp;c">log</a> <img src="x"> <s>old</s>',
    "[log](https://a.example/?b&c) [image] ~~old~~",
  ],
  ["Said:<blockquote><div>a</div><BLOCKQUOTE>b</BLOCKQUOTE><div>c</div></blockquote>d", "Said:\n> a\n> b\n> c\n\nd"],
  ["<pre><code><div>```</div><div>  a</div></code></pre>b", "````\n```\n  a\n````\nb"],
  ["<code>a`<br>b</code>", "`a' b`"],
  ["<blockquote><pre>never closed", "> ```\n> never closed\n> ```"],
  ["<style>p {}</style></code>a < b", "a < b"],
  ["    code\n\n&gt; quoted\n\n**Markdown**", "    code\n\n> quoted\n\n**Markdown**"],
])("reads %s", ([html, text]) => {
  expect(fromHtml(html)).toBe(text);
});

it.for(["<a", "<blockquote>a\n", "<code></a>", "&#1", "<pre>`", "\n", " "])(
  "reads a megabyte of %j to its end",
  (piece) => {
    expect(fromHtml(`<div>${piece.repeat(2 ** 20 / piece.length)} last`)).toContain("last");
  },
);

it("writes Markdown as HTML", () => {
  expect(toHtml("**Done**: [!3](https://a.example/3)\n`a<b`")).toBe(
    '<p><strong>Done</strong>: <a href="https://a.example/3">!3</a><br><code>a&lt;b</code></p>',
  );
});

it.for([
  "<script>alert(1)</script>",
  'a <pre> <iframe/src="https://a.example" b',
  '<a href="#" data-vss-mention="version:2.0,1">Everyone</a>',
  "[a](javascript:alert(1)) ![b](https://a.example/b.png) <mailto:a@a.example>",
  '[a](https://a.example/"onclick="b)',
  '```"><iframe>\n<iframe>\n```',
  "- [x] <input>",
  `${"> ".repeat(40)}<iframe>`,
  `${"*a ".repeat(9000)}<iframe>`,
])("lets no text become a tag of its own choosing: case %#", (text) => {
  const ours = /<\/?(p|br|pre|code|ul|li|a)>|<a href="https:[^"<>]*">|<code class="language-[^"<>]*">/g;
  expect(toHtml(text).replace(ours, "")).not.toMatch(/[<>]/);
});

it("keeps our mark as hidden text, which an agent's words cannot imitate", () => {
  const isFound = (html) => isOurs({ authorId: "us", body: fromHtml(html) }, "us", "job-7");
  const html = toHtml(marked("Under way", "job-7"));
  expect(html).toMatch(/^<p>Under way<\/p>\s*<span style="display:none">[^<>]+<\/span>$/);
  expect(isFound(html)).toBe(true);
  expect(isFound(toHtml(marked(`${"> ".repeat(40)}too deep to render`, "job-7")))).toBe(true);
  for (const start of ["<!--", "<!\\--", "\\<\\!--", "[<](x)!--", "&lt;!--"])
    expect(isFound(toHtml(disarm(`${start} tollgate job-7 -->`, 100, []))), start).toBe(false);
});
