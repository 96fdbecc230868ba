import { existsSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, it } from "vitest";

const ROOT = join(import.meta.dirname, "..", "..");
const read = (path) => readFileSync(join(ROOT, path), "utf8");
const proseOf = (path) => read(path).replace(/```.*?```/gs, "");
const anchorsOf = (path) =>
  [...proseOf(path).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, "")
      .replaceAll(" ", "-"),
  );

it("has no link to a page or a heading that does not exist", () => {
  const pages = readdirSync(join(ROOT, "docs")).flatMap((name) => (name.endsWith(".md") ? `docs/${name}` : []));
  const links = ["README.md", ...pages].flatMap((page) =>
    [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].map(([, path, anchor]) => ({
      page,
      target: path ? join(dirname(page), path) : page,
      anchor,
    })),
  );
  const leadsNowhere = ({ target, anchor }) =>
    !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor));
  expect(links.length).toBeGreaterThan(0);
  expect(links.filter(leadsNowhere)).toEqual([]);
});

it("names only tests that exist in docs/security.md", () => {
  const cited = [...read("docs/security.md").matchAll(/\| `([\w/-]+)` "(.+)" \|$/gm)];
  expect(cited.length).toBeGreaterThan(0);
  expect(cited.filter(([, file, words]) => !read(`test/${file}.test.js`).includes(words)).map(([row]) => row)).toEqual(
    [],
  );
});
