import { secretName, secretValue } from "../../shared/config/fields.ts";
import { environmentOf, OPERATOR_VARIABLES, operatorSecrets } from "../directory/environment.ts";
import { AdminClient, adminOf } from "../gateway/client.ts";
import { describeObstacle } from "../gateway/operator.ts";
import type { ReadOptions } from "../menu/options.ts";
import { checkedPublicUrl, registerWebhook } from "../setup/telegram.ts";
import { UserError } from "../terminal/errors.ts";
import { narrator, plural, report, warn } from "../terminal/output.ts";
import { readSecret } from "../terminal/secret-input.ts";

export async function set(
  name: string,
  rest: string[],
  options: ReadOptions & { overlap?: number; publicUrl?: string },
): Promise<void> {
  if (rest.length > 0 || !secretName.safeParse(name).success) {
    throw new UserError(
      "Give only a name, of up to 64 letters, digits, _ and -. The value comes from standard input or a prompt, since other users and your shell's history can read an argument.",
    );
  }
  const publicUrl = checkedPublicUrl(options.publicUrl);
  const env = environmentOf(options.dir);
  const admin = AdminClient.from(env);
  const value = await readSecret(`The value of ${name} (it is not shown): `);
  const [issue] = secretValue.safeParse(value).error?.issues ?? [];
  if (issue) throw new UserError(issue.message);
  if (operatorSecrets(env).includes(value))
    throw new UserError(
      `That is an operator's credential (${OPERATOR_VARIABLES.join(", ")}). Use a secret of its own.`,
    );

  const { changed, places, bots, warnings } = await admin.call("setSecret", {
    name,
    body: {
      value,
      overlap_minutes: options.overlap,
    },
  });
  for (const warning of warnings) warn(warning);
  for (const bot of bots) {
    if (publicUrl) narrator(options)(await registerWebhook(admin, bot, publicUrl));
    else
      console.error(
        `Warning: channels.${bot}: Its webhook must be registered again. Give --public-url, here or to \`apply\`.`,
      );
  }
  await reach(admin, changed);
  const use = places.length > 0 ? `It is in use in ${plural(places.length, "place")}.` : "Nothing uses it yet.";
  report(options, { name, changed, places, warnings }, `Set stored:${name}. ${use}`);
}

export async function list(options: ReadOptions): Promise<void> {
  const { names } = await adminOf(options).call("listSecrets");
  report(options, names, ...names);
}

export async function remove(name: string, options: ReadOptions): Promise<void> {
  await adminOf(options).call("removeSecret", { name });
  report(options, { name }, `Removed stored:${name}.`);
}

export async function reinstate(id: string, options: ReadOptions): Promise<void> {
  await adminOf(options).call("reinstateSecret", { id });
  report(options, { id }, "That value is no longer retired. Apply it, or set it, again.");
}

export async function endOverlap(holder: string | undefined, options: ReadOptions): Promise<void> {
  const admin = adminOf(options);
  const { ended, changed } = await (holder === undefined
    ? admin.call("endOverlaps")
    : admin.call("endOverlap", { holder }));
  await reach(admin, changed);
  report(
    options,
    { ended },
    ended.length > 0
      ? `Only the current secret is taken now: ${ended.join(", ")}.`
      : "No old secret was in its grace period.",
  );
}

export async function expectToken(channel: string, options: ReadOptions): Promise<void> {
  const { until } = await adminOf(options).call("expectToken", { channel });
  report(
    options,
    { until },
    `Until ${until}, whatever channels.${channel} is refused for its token waits for the new one.`,
  );
}

export async function reseal(options: ReadOptions): Promise<void> {
  const admin = adminOf(options);
  const { count } = await admin.call("countKeys");
  if (count < 2)
    throw new UserError("The gateway's TOLLGATE_KEY has one key. Give it NEW,OLD first, and then run this again.");
  const tenants = await admin.allWithProgress((done) => console.error(`Re-encrypted ${done} …`), "reseal");
  narrator(options)(
    `The Registry and ${plural(tenants.length, "tenant")} are encrypted under the first key of TOLLGATE_KEY.`,
  );
  const busy = tenants.filter(({ waitingFor }) => waitingFor > 0);
  if (busy.length > 0) {
    const until = new Date(Math.max(...busy.map(({ untilMs }) => untilMs ?? 0))).toISOString();
    const work = busy.map(({ tenant, waitingFor }) => `${tenant} (${waitingFor})`).join(", ");
    throw new UserError(
      `Keep the older keys for now. Turns or jobs from before the change still need them: ${work}. They end by ${until}. Run this again.`,
    );
  }
  report(
    options,
    tenants,
    "The older keys can be dropped from the list.",
    "A backup made before now opens only with the key of its day. Make a new one, or keep that key with it.",
  );
}

/** An old secret must not be revoked while a tenant still works with it. */
async function reach(admin: AdminClient, changed: string[]): Promise<void> {
  if (changed.length === 0) return;
  const wanted = new Set(changed);
  const failures = (await admin.all("activate", { body: {} })).flatMap(({ tenant, finding }) =>
    wanted.has(tenant) && finding ? [describeObstacle(tenant, finding)] : [],
  );
  if (failures.length > 0)
    throw new UserError(
      `The change is made, but these tenants may not be serving with it. Keep the old secret until they are.\n\n${failures.join("\n\n")}`,
    );
}
