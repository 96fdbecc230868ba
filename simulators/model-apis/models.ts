import { openAiRefusal } from "./openai-errors.ts";

export interface ListedModel {
  id: string;
  owned_by?: string;
  shutdown_date?: string;
}

/** `GET /v1/models` and `GET /v1/models/{id}`, which are free. A model that was shut down is still described. */
export class ModelsRoute {
  /** Undefined describes any model that is asked for, and lists none. */
  listed: ListedModel[] | undefined;
  requests = 0;

  serves({ method, url }: Request): boolean {
    return method === "GET" && /^\/v1\/models(\/|$)/.test(new URL(url).pathname);
  }

  answer({ url, headers }: Request): Response {
    this.requests++;
    const id = decodeURIComponent(new URL(url).pathname.slice("/v1/models/".length));
    if (id === "") return Response.json({ object: "list", data: this.listed ?? [] });
    const found = this.listed ? this.listed.find((model) => model.id === id) : { id };
    if (found) return Response.json(found);
    if (!headers.has("anthropic-version"))
      return openAiRefusal(404, { message: `The model '${id}' does not exist`, code: "model_not_found" }).response;
    const error = { type: "not_found_error", message: `model: ${id}` };
    return Response.json({ type: "error", error }, { status: 404 });
  }
}
