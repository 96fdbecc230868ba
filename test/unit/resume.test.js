import { expect, it } from "vitest";
import { resolvedSecret } from "../../shared/config/fields.ts";
import { runtimeKind, runtimeSettings } from "../../shared/runtimes/index.ts";

const url = "https://models.example/v1";

it.each([
  [{ kind: "openai" }, true],
  [{ kind: "openai", url: "https://api.openai.com/v1/" }, true],
  [{ kind: "openai", resume: false }, false],
  [{ kind: "openai", url }, false],
  [{ kind: "openai", url, resume: true }, true],
  [{ kind: "openai-compatible", url }, false],
  [{ kind: "openai-compatible", url, resume: true }, true],
  [{ kind: "anthropic" }, false],
])("knows whether %o resumes", (settings, resumes) => {
  const target = runtimeSettings(resolvedSecret).parse({ model: "m", ...settings });
  expect(Boolean(runtimeKind(target).resumer?.(target))).toBe(resumes);
});

it("refuses `resume` on an API that cannot", () => {
  const { error } = runtimeSettings(resolvedSecret).safeParse({ kind: "anthropic", model: "m", resume: true });
  expect(error?.issues).toMatchObject([{ keys: ["resume"] }]);
});
