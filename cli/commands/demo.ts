import { join } from "node:path";
import { uploadBook } from "../../shared/importing/send-records.ts";
import { simulatedAnalyst } from "../../simulators/analyst.ts";
import { ModelApiSimulator } from "../../simulators/model-apis/index.ts";
import { serve } from "../../simulators/serve.ts";
import { loadDirectory } from "../directory/load.ts";
import { ANALYST, runtimeFrom, STARTER_TENANT, type StarterRuntime, writeStarter } from "../directory/starter.ts";
import type { AdminClient } from "../gateway/client.ts";
import { startGateway } from "../local/gateway.ts";
import { keptSecret } from "../local/state.ts";
import { PACKAGE_ROOT } from "../package-root.ts";
import { readBookFile } from "../records/book-file.ts";
import { Conversation } from "../terminal/conversation.ts";
import { consoleLink } from "./console.ts";
import { printInvitation } from "./invite.ts";

const FIRST_QUESTION = "What is our total annual value, excluding Alder Works?";
const SAMPLES = ["How is Birch Foods doing?", "Who do we know at Cedar Labs?", "What is open with Elm Dental?"];
const BOOK = join(PACKAGE_ROOT, "examples", "accounts.csv");

export async function demo({ state }: { state: string }): Promise<void> {
  const real = runtimeFrom(process.env);
  const { records } = await readBookFile(BOOK, { ignore: [] });
  const names = records.map(({ account }) => account.name);
  const runtime = real ?? (await simulatedRuntime(names));
  const directory = join(state, "config");
  const made = Object.entries(writeStarter(directory, runtime, process.env, ANALYST));
  // New ones at each start would be a rotation.
  const kept = made.map(([name, fresh]) => [name, keptSecret(join(state, name), fresh)]);
  const env = { ...process.env, ...Object.fromEntries(kept) };
  const loaded = loadDirectory(directory, env);
  const hasBot = "telegram" in loaded.plan.channels;
  const gateway = await startGateway(loaded, env, { port: 0, state, poll: hasBot, quiet: true, reinstates: true });
  const { url, stopping } = gateway;
  await uploadBook(gateway.admin, STARTER_TENANT, records, { force: true, onProgress() {} });

  console.log(`Tollgate is running at ${url}`);
  if (process.stdin.isTTY || hasBot) {
    if (!real) await askSamples(gateway.admin);
    console.log(`Watch it in the console: ${(await consoleLink(gateway.admin, { base: url })).url}`);
  }
  console.log(`Ask its analyst about these invented accounts: ${names.join(", ")}.`);
  console.log(
    real
      ? `Model: ${real.model} at ${real.url ?? real.kind}. Each question is a real call.`
      : "Model: SIMULATED. For a real one, set ANTHROPIC_API_KEY, OPENAI_API_KEY or TOLLGATE_MODEL_URL.",
  );
  if (hasBot) await printInvitation(gateway.admin, STARTER_TENANT);
  const conversation = new Conversation(url, loaded.plan, STARTER_TENANT);
  if (process.stdin.isTTY) {
    await Promise.race([conversation.run(), stopping]);
  } else {
    console.log(`\n> ${FIRST_QUESTION}`);
    if (!(await conversation.askOnce(FIRST_QUESTION))) process.exitCode = 1;
    if (hasBot) await stopping;
  }
  await gateway.stop();
}

/** So that the console opens on something. Their ids are fixed, so a second start asks nothing again. */
async function askSamples(admin: AdminClient): Promise<void> {
  for (const [index, text] of SAMPLES.entries()) {
    const body = { request_id: `sample-${index}`, thread: "samples", text };
    await admin.call("askInPlayground", { tenant: STARTER_TENANT, body });
  }
}

async function simulatedRuntime(accountNames: string[]): Promise<StarterRuntime> {
  const { url } = await serve(new ModelApiSimulator(simulatedAnalyst(accountNames)));
  return { kind: "openai-compatible", url: `${url}/v1`, model: "simulated" };
}
