import { buildProgram } from "./menu/index.ts";
import { explain } from "./terminal/errors.ts";
import { printable, whenReaderLeaves } from "./terminal/output.ts";

if (process.env.TOLLGATE_LAUNCHER_PID === String(process.ppid)) {
  // npm runs scripts from the checkout, but a path is meant from where it was typed.
  process.chdir(process.env.INIT_CWD ?? ".");
  const launcher = process.ppid;
  setInterval(() => process.ppid !== launcher && process.kill(process.pid, "SIGKILL"), 50).unref();
}

for (const stream of [process.stdout, process.stderr]) whenReaderLeaves(stream);

void buildProgram()
  .parseAsync()
  .catch(async (error) => {
    const { redact } = await import("./directory/environment.ts");
    console.error(printable(redact(explain(error))));
    process.exitCode = 1;
  })
  // A local gateway leaves servers open, and an early exit would cut short output that is going down a pipe.
  .then(() => process.stdout.write("", () => process.stderr.write("", () => process.exit())));
