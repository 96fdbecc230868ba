import { Command as Plain } from "commander";
import { DIR_OPTION, JSON_OPTION } from "./options.ts";

export class Command extends Plain {
  /** Each as it is typed after `tollgate`. */
  readonly examples: string[] = [];

  override createCommand(name?: string): Command {
    return new Command(name);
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
