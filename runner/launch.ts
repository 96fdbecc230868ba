// Starts a job's container together with its two ways out: the relay to the gateway, and the proxy for `egress`.

import type { Assignment } from "../shared/jobs/protocol.ts";
import { JobContainer, type Site } from "./container.ts";
import { judge } from "./egress-policy.ts";
import { createEgressProxy, systemResolver } from "./egress-proxy.ts";
import type { JobImage } from "./images.ts";
import { createRelay } from "./relay.ts";
import { type JobSockets, openSockets } from "./sockets.ts";
import { Verifier } from "./verifier.ts";

export interface Launched {
  container: JobContainer;
  sockets: JobSockets;
  /** Null for the venue's own, if it was started by its name. */
  image: JobImage | null;
  /** When the container's program has loaded, and asks for a job. One that was given its token never asks. */
  isWaiting: Promise<void>;
  /** Until this is called, nothing gets out of the container. */
  serve(job: Assignment): void;
  /** Once the sockets are cut, this says when the job's last `verify` container has gone. */
  verified(): Promise<void>;
}

/** `like` gives the container's size. With no token in it, the container waits for a job. */
export async function launch(site: Site, url: string, like: Assignment, image: JobImage | null): Promise<Launched> {
  const [assigned, waiting] = [Promise.withResolvers<Assignment>(), Promise.withResolvers<void>()];
  let verifier: Verifier | undefined;
  const sockets: JobSockets = await openSockets({
    broker: createRelay(
      url,
      assigned.promise.then(({ token }) => ({
        token,
        verify: verifier && ((request, response) => verifier?.serve(request, response, sockets.folder)),
      })),
      waiting.resolve,
    ),
    ...(like.egress.length > 0 && {
      egress: createEgressProxy(async (host, port) =>
        judge(host, port, (await assigned.promise).egress, systemResolver),
      ),
    }),
  });
  try {
    const started = image ?? { id: site.image, entrypoint: site.entrypoint };
    return {
      container: new JobContainer(site, like, started, sockets.folder),
      sockets,
      image,
      isWaiting: waiting.promise,
      serve(job) {
        verifier = job.verify && new Verifier(site, job, job.verify, started.id);
        assigned.resolve(job);
      },
      verified: async () => verifier?.cleared,
    };
  } catch (error) {
    await sockets.close();
    throw error;
  }
}
