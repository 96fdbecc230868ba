import { requestTools } from "../../request-tools.ts";
import { NOTED } from "../../requests.ts";
import { pi } from "./sdk.ts";

export function customTools(maxFollowUps: number) {
  return requestTools(maxFollowUps).map(({ name, title, description, inputSchema, carryOut }) =>
    pi.defineTool({
      name,
      label: title,
      description,
      parameters: inputSchema,
      async execute(_id, input) {
        carryOut(input as never);
        return { content: [{ type: "text", text: NOTED }], details: {} };
      },
    }),
  );
}
