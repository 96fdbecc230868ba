import { printMachine, printReport } from "./report.js";
import { apply } from "./sections/apply.js";
import { bill } from "./sections/bill.js";
import { chatJobs } from "./sections/chat-jobs.js";
import { documents } from "./sections/documents.js";
import { events } from "./sections/events.js";
import { files } from "./sections/files.js";
import { following } from "./sections/following.js";
import { history } from "./sections/history.js";
import { hops } from "./sections/hops.js";
import { interfaces } from "./sections/interfaces.js";
import { isolation } from "./sections/isolation.js";
import { coldJobStarts, jobStarts, jobs } from "./sections/jobs.js";
import { kills } from "./sections/kills.js";
import { latency } from "./sections/latency.js";
import { limits } from "./sections/limits.js";
import { lists } from "./sections/lists.js";
import { mcp } from "./sections/mcp.js";
import { callers, openai } from "./sections/openai.js";
import { burst } from "./sections/peers.js";
import { readers } from "./sections/readers.js";
import { records } from "./sections/records.js";
import { startup } from "./sections/startup.js";
import { streaming } from "./sections/streaming.js";
import { SUMMARY } from "./sections/summary.js";
import { throughput } from "./sections/throughput.js";
import { tools } from "./sections/tools.js";
import { writes } from "./sections/writes.js";

/** Each gives `{ rows, notes }`, and throws if a turn was lost, doubled or billed twice. */
const SECTIONS = {
  latency,
  hops,
  streaming,
  following,
  openai,
  isolation,
  throughput,
  burst,
  callers,
  kills,
  writes,
  bill,
  startup,
  readers,
  records,
  documents,
  tools,
  files,
  mcp,
  jobs,
  "job-start": jobStarts,
  "cold-job-start": coldJobStarts,
  "chat-jobs": chatJobs,
  events,
  lists,
  history,
  apply,
  limits,
  interfaces,
};

const NAMES = ["summary", ...Object.keys(SECTIONS)];

const asked = process.argv.slice(2);
const unknown = asked.find((name) => !NAMES.includes(name));
if (unknown !== undefined) {
  console.error(`There is no section "${unknown}". Choose from: ${NAMES.join(", ")}.`);
  process.exit(2);
}
// The summary repeats parts of the others, so it runs only when it is asked for.
const chosen = (asked.length > 0 ? asked : Object.keys(SECTIONS)).flatMap((name) =>
  name === "summary" ? Object.entries(SUMMARY) : [[name, SECTIONS[name]]],
);

printMachine();
for (const [name, measure] of chosen) {
  console.log(`\n# ${name}\n`);
  try {
    printReport(await measure());
  } catch (error) {
    console.error(error);
    process.exitCode = 1;
  }
}
