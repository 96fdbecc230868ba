import type { AgentSession } from "@earendil-works/pi-coding-agent";
import type { Log } from "../../log.ts";

interface Extensions {
  /** Throws unless an extension registers it, since pi would send it to the model as text. */
  requireCommand(command: string): void;
  /** Waits for the turns that the command starts, too. Gives its error, if it had one. */
  runCommand(command: string): Promise<string | undefined>;
}

const unavailable = () => Promise.reject(new Error("A job has one session, which a command cannot replace."));

export async function startExtensions(session: AgentSession, log: Log): Promise<Extensions> {
  // A command's messages are sent without being waited for, and pi looks idle until their turns begin.
  const sent: Promise<unknown>[] = [];
  const send = session.sendUserMessage.bind(session);
  session.sendUserMessage = (...message) => {
    const sending = send(...message);
    sent.push(sending.catch(() => {}));
    return sending;
  };
  async function waitForIdle(): Promise<void> {
    do await Promise.all([...sent.splice(0), session.waitForIdle()]);
    while (sent.length > 0 || !session.isIdle);
  }

  let commandError: string | undefined;
  await session.bindExtensions({
    mode: "print",
    commandContextActions: {
      waitForIdle,
      navigateTree: (target, options) => session.navigateTree(target, options),
      newSession: unavailable,
      fork: unavailable,
      switchSession: unavailable,
      reload: unavailable,
    },
    onError({ extensionPath, event, error }) {
      log.line(`Error in ${extensionPath}: ${error}`);
      if (event === "command" || event === "send_user_message") commandError ??= error;
    },
  });

  return {
    requireCommand(command) {
      const [name = ""] = command.split(" ");
      if (session.extensionRunner.getCommand(name)) return;
      throw new Error(
        `No extension registers the command "/${name}". It must come from a package, or from .pi/extensions on the default branch with repo_context = "all".`,
      );
    },
    async runCommand(command) {
      await session.prompt(`/${command}`, { expandPromptTemplates: true });
      await waitForIdle();
      return commandError;
    },
  };
}
