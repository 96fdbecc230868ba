// Writes the next migration for each object whose schema changed, and the list that the object imports.
import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";

const SCHEMAS = {
  tenant: "durable-objects/tenant/store/schema.ts",
  registry: "durable-objects/registry/schema.ts",
  book: "durable-objects/book/schema.ts",
};

for (const [object, schema] of Object.entries(SCHEMAS)) {
  const folder = `migrations/${object}`;
  const list = () => readdirSync(folder).filter((file) => file.endsWith(".sql"));
  const before = list();
  const options = ["--dialect=sqlite", "--casing=snake_case", `--schema=${schema}`];
  execFileSync("drizzle-kit", ["generate", ...options, `--out=${folder}`, ...process.argv.slice(2)], {
    stdio: "inherit",
  });

  for (const file of list().filter((name) => !before.includes(name))) {
    const path = `${folder}/${file}`;
    writeFileSync(path, readFileSync(path, "utf8").replace(/CREATE TABLE [^;]+/g, withoutRowId));
  }
  const imports = list().map((file, index) => `import step${index} from "./${file}";\n`);
  writeFileSync(
    `${folder}/index.ts`,
    `${imports.join("")}\nexport default [${list()
      .map((_, index) => `step${index}`)
      .join(", ")}];\n`,
  );
}

/** Otherwise a table's key is a second index, and Cloudflare bills each write twice. drizzle cannot say this. */
function withoutRowId(statement: string): string {
  return statement.includes("integer PRIMARY KEY") ? statement : `${statement} WITHOUT ROWID`;
}
