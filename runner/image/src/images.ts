import { join } from "node:path";
import type { JobSpec } from "../../../shared/jobs/protocol.ts";
import type { Broker } from "./broker.ts";
import { writeWithFolders } from "./job-files.ts";
import type { Log } from "./log.ts";
import { IMAGES } from "./paths.ts";

export interface Image {
  path: string;
  type: string;
  base64: string;
}

/** Saves the event's images as files, and gives those to show with the task. The job goes on without any that fails. */
export async function fetchImages({ images }: JobSpec, broker: Broker, log: Log): Promise<Image[]> {
  const shown: Image[] = [];
  for (let number = 1; images && number <= images.count; number++) {
    try {
      const { type, base64 } = await broker.image(number);
      const path = join(IMAGES, String(number));
      writeWithFolders(path, Buffer.from(base64, "base64"));
      if (number <= images.shown) shown.push({ path, type, base64 });
    } catch (error) {
      log.line(`== Image ${number} was left out. ${(error as Error).message}`);
    }
  }
  return shown;
}
