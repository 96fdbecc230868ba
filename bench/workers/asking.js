// The least that asks each runtime a question. The floor and the peer share it, so they send the same requests.

export function tenantsByRoom({ tenants }) {
  return new Map(Object.entries(tenants).flatMap(([name, { rooms }]) => rooms.map((room) => [room, name])));
}

export async function askIronClaw({ runtimes, persona }, credential, key, input) {
  const { url, model } = runtimes.ironclaw;
  const headers = { authorization: `Bearer ${credential}`, "idempotency-key": key };
  const response = await post(`${url}/v1/responses`, headers, { model, instructions: persona, input });
  return (await response.json()).output[0].content[0].text;
}

export async function askModelApi({ runtimes, persona }, content) {
  const { url, key, model } = runtimes["model-api"];
  const messages = [
    { role: "system", content: persona },
    { role: "user", content },
  ];
  const body = { model, messages, stream: true };
  const response = await post(`${url}/chat/completions`, { authorization: `Bearer ${key}` }, body);
  const events = (await response.text()).match(/(?<=^data: )\{.*/gm);
  return events.map((event) => JSON.parse(event).choices[0].delta.content ?? "").join("");
}

export function post(url, headers, body) {
  return fetch(url, {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body: JSON.stringify(body),
  });
}
