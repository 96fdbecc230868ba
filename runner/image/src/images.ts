import { join } from "node:path";
import type { ImageContent } from "@earendil-works/pi-ai";
import type { JobSpec } from "../../../shared/jobs/protocol.ts";
import type { Broker } from "./broker.ts";
import { writeWithFolders } from "./job-files.ts";
import type { Log } from "./log.ts";
import { IMAGES } from "./paths.ts";
import { pi } from "./pi.ts";

/** Saves the event's images as files, and gives those to show with the task. The job goes on without any that fails. */
export async function fetchImages({ images }: JobSpec, broker: Broker, log: Log): Promise<ImageContent[]> {
  const shown: ImageContent[] = [];
  for (let number = 1; images && number <= images.count; number++) {
    try {
      const { type, base64 } = await broker.image(number);
      const bytes = Buffer.from(base64, "base64");
      writeWithFolders(join(IMAGES, String(number)), bytes);
      // This decodes it too. A provider would refuse the whole call for one image that is broken or too large.
      const fitted = number <= images.shown && (await pi.resizeImage(bytes, type));
      if (fitted) shown.push({ type: "image", data: fitted.data, mimeType: fitted.mimeType });
    } catch (error) {
      log.line(`== Image ${number} was left out. ${(error as Error).message}`);
    }
  }
  return shown;
}
