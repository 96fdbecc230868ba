// A program that calls the OpenAI-compatible API with a key of the tenant acme.

/** `post` gives the response, and `ask` runs the world until it has been read. */
export async function callerOf(world) {
  const newKey = async (tenant = "acme", scope = "ask") =>
    (await world.call("createToken", { body: { name: "app", scope, tenant } })).token;
  const key = await newKey();
  const post = (body, headers = {}) =>
    fetch(`${world.platform.url}/v1/chat/completions`, {
      method: "POST",
      headers: { authorization: `Bearer ${key}`, ...headers },
      body: JSON.stringify(body),
    });
  const ask = (body, headers) => world.finish(post(body, headers).then(read));
  return { world, post, ask, newKey };
}

export async function read(response) {
  const { status, headers } = response;
  const text = await response.text();
  if (!headers.get("content-type").includes("event-stream")) {
    const json = JSON.parse(text);
    return { status, headers, ...json, content: json.choices?.[0].message.content };
  }
  const chunks = (text.match(/(?<=^data: )\{.*/gm) ?? []).map((data) => JSON.parse(data));
  const content = chunks.map(({ choices }) => choices?.[0]?.delta.content ?? "").join("");
  return { status, chunks, content, id: chunks[0].id, error: chunks.at(-1).error, isDone: text.endsWith("[DONE]\n\n") };
}
