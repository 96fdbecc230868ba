import type { AdminClient } from "../gateway/client.ts";
import { UserError } from "../terminal/errors.ts";
import { eachObject, persistently } from "./pacing.ts";
import { type CheckedDump, pagesOf, type VerifiedBackup } from "./verify.ts";

/** The Registry's first page closes the gateway, and its finish opens it. A second run passes over what is whole. */
export async function loadBackup(admin: AdminClient, backup: VerifiedBackup): Promise<void> {
  const { registry, others } = backup;
  const objectOf = ({ kind, name }: CheckedDump) => ({ backup: backup.id, kind, name });

  /** Gives the number of pages, or null if the object is whole already. */
  const fill = async (dump: CheckedDump) => {
    let pages = 0;
    for await (const body of pagesOf(backup.folder, dump)) {
      const page = { ...objectOf(dump), number: pages++, body };
      if ((await persistently(() => admin.call("restorePage", page))).whole) return null;
    }
    return pages;
  };
  const finish = async (dump: CheckedDump, pages: number | null) => {
    if (pages === null) return;
    const step = () => admin.call("finishRestore", { ...objectOf(dump), body: { pages } });
    for (let whole = false; !whole; ) ({ whole } = await persistently(step));
  };

  await persistently(() => admin.call("checkDumps", { body: [registry, ...others] }));
  const registryPages = await fill(registry);
  if (registryPages === null)
    throw new UserError("The gateway has been restored from this backup already, and was left as it is.");
  await eachObject(others, "Restored", async (dump) => finish(dump, await fill(dump)));
  await finish(registry, registryPages);
}
