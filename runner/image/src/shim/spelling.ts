// How gh and glab spell each call.
import { type ParseArgsOptionsConfig, parseArgs } from "node:util";

export type Program = "gh" | "glab";
export type Command = keyof typeof SPELLINGS.gh;

export interface Call {
  program: Program;
  command: Command;
  /** A number, an address or a branch. */
  target: string | undefined;
  /** Under gh's long names. A switch has the value "true". */
  flags: Record<string, string | undefined>;
}

// A flag is `long/short`, then `=` if it takes a value.
const JSON_FLAGS = "json= jq/q=";
const BODY = "body/b= body-file/F=";
const GLAB_VIEW = "comments/c output/F= per-page/P= page/p= jq=";

const SPELLINGS = {
  gh: {
    "issue view": `comments/c ${JSON_FLAGS}`,
    "issue comment": BODY,
    "pr view": `comments/c ${JSON_FLAGS}`,
    "pr list": `head/H= base/B= state/s= limit/L= ${JSON_FLAGS}`,
    "pr diff": "name-only patch color=",
    "pr checks": `required watch fail-fast interval/i= ${JSON_FLAGS}`,
    "pr create": `title/t= ${BODY} base/B= head/H= fill/f fill-first fill-verbose draft/d label/l= assignee/a= reviewer/r= milestone/m= project/p= no-maintainer-edit`,
    "pr edit": `title/t= ${BODY}`,
    "pr comment": BODY,
    "pr review": `${BODY} comment/c request-changes/r approve/a`,
    "repo view": JSON_FLAGS,
    "auth status": "hostname/h=",
  },
  glab: {
    "issue view": GLAB_VIEW,
    "issue note": "message/m=",
    "mr view": GLAB_VIEW,
    "mr list": "source-branch/s= target-branch/t= all/A output/F= per-page/P= jq=",
    "mr diff": "raw color=",
    "mr create":
      "title/t= description/d= target-branch/b= source-branch/s= fill/f fill-commit-body yes/y push no-editor draft wip label/l= assignee/a= reviewer= milestone/m= related-issue/i= remove-source-branch squash-before-merge",
    "mr update": "title/t= description/d= yes/y",
    "mr note": "message/m= unique",
    "ci status": "branch/b= compact/c live/l output/F=",
    "repo view": "output/F= jq=",
    "auth status": "hostname=",
  },
};

const GLAB_FLAGS: Record<string, string> = {
  description: "body",
  message: "body",
  "source-branch": "head",
  "target-branch": "base",
};
const GLAB_COMMANDS: Record<string, Command> = {
  "issue note": "issue comment",
  "mr note": "pr comment",
  "mr update": "pr edit",
  "ci status": "pr checks",
};
const SYNONYMS: Record<Program, Record<string, string>> = {
  gh: { ls: "list", new: "create" },
  glab: { ls: "list", new: "create", show: "view", comment: "note" },
};

const NEVER = /^(pr|mr|issue) (merge|accept|approve|close|reopen|delete)$/;

/** Gives text where help was asked for. */
export function parse(program: Program, args: string[]): Call | string {
  const spellings: Record<string, string> = SPELLINGS[program];
  const help = `This ${program} is Tollgate's stand-in, with no way to the forge. It has: ${Object.keys(spellings).join(", ")}.`;
  const [noun = "help", verb = "", ...rest] = withRepositoryLast(args);
  if (/^(--)?(help|version)$/.test(noun)) return help;
  const name = `${noun} ${Object.hasOwn(SYNONYMS[program], verb) ? SYNONYMS[program][verb] : verb}`;
  const spelling = spellings[name];
  if (NEVER.test(name)) throw new Error(`"${name}" is refused. A person decides that.`);
  if (!spelling) throw new Error(`"${name.trim()}" is refused. ${help}`);

  const options = optionsOf(`${spelling} repo/R=`);
  const usage = `"${name}" takes: --${Object.keys(options).join(", --")}.`;
  if (rest[0] === "--help") return usage;
  // Newer releases of glab say `mr note create`.
  const given = name.endsWith(" note") && rest[0] === "create" ? rest.slice(1) : rest;
  // Strict parsing would refuse a body that opens with a Markdown list's dash.
  const { values, positionals } = parseArgs({ args: given, options, allowPositionals: true, strict: false });
  if (positionals.length > 1) throw new Error(`"${positionals[1]}" is one argument too many. ${usage}`);
  const flags = Object.entries(values).map(([flag, value]) => {
    if (!Object.hasOwn(options, flag)) throw new Error(`The flag "${flag}" is refused. ${usage}`);
    if (options[flag]?.type === "string" && value === true) throw new Error(`--${flag} needs a value.`);
    return [GLAB_FLAGS[flag] ?? flag, String(value)];
  });
  const command = GLAB_COMMANDS[name] ?? (name.replace(/^mr/, "pr") as Command);
  return { program, command, target: positionals[0], flags: Object.fromEntries(flags) };
}

function withRepositoryLast(args: string[]): string[] {
  const at = args.slice(0, 2).findIndex((arg) => /^(-R|--repo)/.test(arg));
  if (at < 0) return args;
  const length = /^(-R|--repo)$/.test(args[at] ?? "") ? 2 : 1;
  return [...args.toSpliced(at, length), ...args.slice(at, at + length)];
}

function optionsOf(spelling: string): ParseArgsOptionsConfig {
  return Object.fromEntries(
    spelling.split(" ").map((flag) => {
      const [long, short] = flag.replace("=", "").split("/");
      return [long, { type: flag.endsWith("=") ? "string" : "boolean", ...(short && { short }) }];
    }),
  );
}
