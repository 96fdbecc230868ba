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

const filesUnder = (folder) =>
  readdirSync(join(ROOT, folder), { withFileTypes: true }).flatMap((each) => {
    const path = join(folder, each.name);
    if (each.isDirectory()) return /^(\.(?!ci$)|node_modules$|dist$|fixtures$)/.test(each.name) ? [] : filesUnder(path);
    return each.isFile() ? [path] : [];
  });
const pages = filesUnder("docs").filter((path) => path.endsWith(".md"));
const linksOf = (page) =>
  [...proseOf(page).matchAll(/\]\((?!https?:)([^)#]*)#?([^)]*)\)/g)].map(([, path, anchor]) => ({
    page,
    target: path ? join(dirname(page), path) : page,
    anchor,
  }));
const leadsNowhere = ({ target, anchor }) =>
  !existsSync(join(ROOT, target)) || (anchor && !anchorsOf(target).includes(anchor));

it("has no link to a page or a heading that does not exist", () => {
  const links = [...readdirSync(ROOT).filter((name) => name.endsWith(".md")), ...pages].flatMap(linksOf);
  expect(links.length).toBeGreaterThan(0);
  expect(links.filter(leadsNowhere)).toEqual([]);
});

it("names only pages that exist in source, messages, examples and tests", () => {
  const mentions = filesUnder(".").flatMap((file) =>
    [...read(file).matchAll(/(?<!\w\/)\b(docs\/[\w/-]+\.md)(?:#([\w-]+))?/g)].map(([, target, anchor]) => ({
      file,
      target,
      anchor,
    })),
  );
  expect(mentions.map(({ file }) => file)).toContain("Containerfile");
  expect(mentions.filter(leadsNowhere)).toEqual([]);
});

it("lists every page in the index", () => {
  const listed = ["docs/README.md", ...linksOf("docs/README.md").map(({ target }) => target)];
  expect(pages.filter((page) => !listed.includes(page))).toEqual([]);
});

it("names only tests that exist in the guarantees", () => {
  const cited = [...read("docs/internals/guarantees.md").matchAll(/\| `([\w/-]+)` "(.+)" \|$/gm)];
  expect(cited.length).toBeGreaterThan(0);
  expect(cited.filter(([, file, words]) => !read(`test/${file}.test.js`).includes(words)).map(([row]) => row)).toEqual(
    [],
  );
});

it("names only test files that exist", () => {
  const named = [...pages, "CONTRIBUTING.md"].flatMap((page) => read(page).match(/\btest\/[\w/-]+\.test\.js/g) ?? []);
  expect(named.length).toBeGreaterThan(0);
  expect(named.filter((path) => !existsSync(join(ROOT, path)))).toEqual([]);
});
