// A Think agent with its Telegram messenger, as its guides have one written. Where there is a choice, it takes what is
// quickest and loses least. Each tenant has an agent of its own, and each chat a sub-agent, which is Think's default.
import { env } from "cloudflare:workers";
import { createOpenAICompatible } from "@ai-sdk/openai-compatible";
import { Think } from "@cloudflare/think";
import telegramMessenger from "@cloudflare/think/messengers/telegram";
import { getAgentByName } from "agents";
import { tenantsByRoom } from "../workers/asking.js";

export { ThinkMessengerStateAgent } from "@cloudflare/think/messengers";

const config = JSON.parse(env.CONFIG);
const tenantOf = tenantsByRoom(config);
const { token, webhook_secret, api_url } = config.channels.telegram;
const { url, key, model } = config.runtimes["model-api"];
const provider = createOpenAICompatible({ name: "model-api", baseURL: url, apiKey: key, includeUsage: true });

export class Assistant extends Think {
  // By default it waits 600 ms for further messages.
  messengerConcurrency = "queue";
  includeMcpTools = false;

  getModel() {
    return provider(model);
  }

  getSystemPrompt() {
    return config.persona;
  }

  /** The other sides offer the model no tools either. */
  beforeTurn() {
    return { activeTools: [] };
  }

  getMessengers() {
    const telegram = telegramMessenger({ token, userName: "toll_bot", secretToken: webhook_secret, apiUrl: api_url });
    // By default it posts the first words, and waits up to 3.1 s before each edit. Here it posts once, when it has all.
    telegram.adapter.stream = async (thread, pieces) => {
      let markdown = "";
      for await (const piece of pieces) markdown += piece.text ?? piece;
      return telegram.adapter.postMessage(thread, { markdown });
    };
    return { telegram };
  }
}

export default {
  async fetch(request) {
    // Tollgate too is woken after a restart. An agent recovers when it starts, and would otherwise wait for its alarm.
    if (new URL(request.url).pathname === "/recover") {
      await Promise.all(Object.keys(config.tenants).map((tenant) => getAgentByName(env.ASSISTANT, tenant)));
      return new Response();
    }
    const body = await request.text();
    const agent = await getAgentByName(env.ASSISTANT, tenantOf.get(`telegram:${JSON.parse(body).message.chat.id}`));
    const { method, headers } = request;
    return agent.fetch(new URL("/messengers/telegram/webhook", request.url), { method, headers, body });
  },
};
