import { Command as Plain } from "commander";
import { DIR_OPTION, JSON_OPTION } from "./options.ts";

const HELP_COLUMNS = 80;

export class Command extends Plain {
  /** Each as it is typed after `tollgate`. */
  readonly examples: string[] = [];

  readonly notes: string[] = [];

  override createCommand(name?: string): Command {
    return new Command(name);
  }

  /** What is too long for the list of commands. It comes before the examples. */
  note(text: string): this {
    this.notes.push(text);
    return this.addHelpText("after", () => `\n${this.createHelp().boxWrap(text, HELP_COLUMNS)}`);
  }

  example(...lines: [string, ...string[]]): this {
    this.examples.push(...lines);
    return this.addHelpText("after", `\nExamples:\n${lines.map((line) => `  tollgate ${line}`).join("\n")}`);
  }

  /** The options of every command that asks a gateway and prints what it said. */
  reporting(): this {
    return this.option(...DIR_OPTION).option(...JSON_OPTION);
  }
}
