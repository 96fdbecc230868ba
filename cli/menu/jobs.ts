import { Option } from "commander";
import { AGENT_NAMES } from "../../shared/jobs/agents.ts";
import type { Command } from "./command.ts";
import { DIR_OPTION, hours, JSON_OPTION, TENANT, wholeNumber } from "./options.ts";

export function addJobCommands(program: Command): void {
  const FOLLOW = ["-f, --follow", "print the log until the job ends, and exit 1 unless it ends well"] as const;
  const jobs = () => import("../commands/jobs.ts");
  const onJob = (name: string, description: string) =>
    program
      .command(name)
      .description(description)
      .argument(...TENANT)
      .argument("<job>", "the job's number", wholeNumber)
      .option(...DIR_OPTION);
  program
    .command("run")
    .description("start a job by hand")
    .argument(...TENANT)
    .requiredOption("--repo <name>", "one of the tenant's repositories, as OWNER/NAME")
    .requiredOption("--task <text>", "what the agent should do")
    .option("--flow <name>", "the skill to follow", "fix")
    .option(...FOLLOW)
    .reporting()
    .example('run acme --repo acme/site --task "Mend the broken links" --follow')
    .action(async (name, options) => (await jobs()).run(name, options));
  onJob("logs", "print a job's log")
    .option(...FOLLOW)
    .option(...JSON_OPTION)
    .example("logs acme 42 --follow")
    .action(async (name, job, options) => (await jobs()).logs(name, job, options));
  onJob("cancel", "stop a job")
    .option(...JSON_OPTION)
    .example("cancel acme 42")
    .action(async (name, job, options) => (await jobs()).cancel(name, job, options));
  onJob("rerun", "pay for a new job on the same text and commit")
    .option(...FOLLOW)
    .option(...JSON_OPTION)
    .example("rerun acme 42")
    .action(async (name, job, options) => (await jobs()).rerun(name, job, options));

  program
    .command("schedule")
    .description("manage the cron rules of triggers.json")
    .command("resume")
    .description("start a schedule that paused itself after failing")
    .argument(...TENANT)
    .argument("<id>", "the rule's id")
    .reporting()
    .example("schedule resume acme nightly")
    .action(async (name, id, options) => (await jobs()).resumeSchedule(name, id, options));

  const ENGINE = ["--engine <name>", "podman or docker (default: whichever is installed)"] as const;
  const IMAGE = ["--image <name>", "the job image"] as const;
  const WORKSPACES = [
    "--workspaces <dir>",
    "where finished jobs' workspaces are kept (default: ~/.local/state/tollgate/workspaces)",
  ] as const;
  const runner = program.command("runner").description("run jobs on this machine, or build their image");
  runner
    .command("start", { isDefault: true })
    .description("take a venue's jobs until stopped. Its token is TOLLGATE_RUNNER_TOKEN, or else the directory's")
    .argument("[venue]", "the venue's name, if the directory has several or is not here")
    .option("--concurrency <number>", "jobs at once", wholeNumber, 2)
    .option("--keep-hours <number>", "how long a finished job's workspace is kept. 0 keeps none", hours, 24)
    .option("--keep-mb <number>", "the most that kept workspaces take up, compressed", wholeNumber, 10_240)
    .option("--no-spare", "keep no container started for the next job, which saves its memory")
    .option("--selinux-unconfined", "run jobs outside SELinux's confinement, which keeps them from the broker")
    .option(...WORKSPACES)
    .option(...ENGINE)
    .option(...IMAGE)
    .option(...DIR_OPTION)
    .example("runner start --concurrency 4")
    .action(async (venue, options) => (await import("../commands/runner.ts")).runner(venue, options));
  runner
    .command("build")
    .description("build the job image")
    .addOption(new Option("--agent <names...>", "install these agents beside pi").choices(AGENT_NAMES))
    .option("--base <image>", "the image to start from. It needs Debian and Node 22.19 or later")
    .addOption(
      new Option("--for <image>", "build for the rules that name this image, starting from it").conflicts("image"),
    )
    .option(...ENGINE)
    .option(...IMAGE)
    .example("runner build --engine podman --agent claude-code")
    .action(async (options) => (await import("../commands/runner.ts")).build(options));
  program
    .command("sandbox")
    .description("on a runner's machine, open a shell over a finished job's workspace, with no credential or network")
    .argument("<job>", "the job's number", wholeNumber)
    .argument("[command...]", "after --, what to run in place of a shell")
    .option("--tenant <name>", "whose job, if two tenants have one of that number")
    .option("--image <name>", "an image to use in place of the job's")
    .option(...ENGINE)
    .option(...WORKSPACES)
    .note("It exits with the command's status.")
    .example("sandbox 42", "sandbox 42 -- git log")
    .action(async (job, command, options) => (await import("../commands/sandbox.ts")).sandbox(job, command, options));
}
