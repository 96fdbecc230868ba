import { adminTokenFault } from "../../shared/domain/tenancy/access.ts";
import { randomKey, secretList, Vault } from "../../shared/platform/crypto.ts";
import { UserError } from "../terminal/errors.ts";
import type { DeployRecord } from "./record.ts";

const NAMES = ["TOLLGATE_KEY", "TOLLGATE_ADMIN_TOKEN"] as const;

export type WorkerSecrets = Partial<Record<(typeof NAMES)[number], string>>;

/**
 * The secrets to upload, which are only those that the Worker lacks: a second key would lock it out of its own storage.
 * `held` is null where there is no such Worker. They are on disk by the time this returns, so no crash can lose one.
 */
export async function provideSecrets(
  record: DeployRecord,
  held: string[] | null,
  say: (line: string) => void,
): Promise<WorkerSecrets> {
  const recorded = record.read();
  const lacking = NAMES.filter((name) => !held?.includes(name));
  if (held && lacking.length === NAMES.length && !recorded.TOLLGATE_FIRST_DEPLOY) {
    throw new UserError(
      "A Worker of that name exists and has neither of Tollgate's secrets, so it was left alone. Pass another --name, or delete it.",
    );
  }
  if (lacking.length === 0) return {};

  const secrets: WorkerSecrets = Object.fromEntries(lacking.map((name) => [name, recorded[name] || randomKey()]));
  if (secrets.TOLLGATE_KEY) checkKey(secrets.TOLLGATE_KEY, record);
  const tokenFault = adminTokenFault(secretList(secrets.TOLLGATE_ADMIN_TOKEN));
  if (tokenFault) throw new UserError(`${record.path}: ${tokenFault}`);
  // An address that was recorded earlier was another Worker's, perhaps in another account.
  await record.update(held ? secrets : { ...secrets, TOLLGATE_URL: undefined, TOLLGATE_FIRST_DEPLOY: "unfinished" });
  say(`The recovery copy of ${lacking.join(" and ")} is ${record.path}. Keep a copy elsewhere.`);
  return secrets;
}

function checkKey(key: string, { path }: DeployRecord): void {
  try {
    Vault.fromKeyList(key, "check");
  } catch (error) {
    throw new UserError(`${path}: ${(error as Error).message}`);
  }
}
