// What a job's model call may hold. Unknown fields pass, since agents are ahead of any schema. Unknown kinds of tool
// and of content do not, since each new one is a new thing for the provider to fetch, run or charge for.

export const BECAUSE = {
  hosted: "it has the provider run or fetch something, outside the job's network rule",
  stored: "it reaches what is stored at the provider, where tenants may share a key",
  unbounded: "its cost cannot be bounded beforehand",
  priced: "it is not charged at the model's usual price",
  unpinned: "it could choose another model or provider",
};

interface FieldRule {
  because: string;
  /** Values that ask for nothing. Null always does. */
  harmless?: unknown[];
}

const hosted = { because: BECAUSE.hosted, harmless: [false, []] };
const stored = { because: BECAUSE.stored };
const unbounded = { because: BECAUSE.unbounded, harmless: [false, []] };
const single = { because: BECAUSE.unbounded, harmless: [1] };
const unpinned = { because: BECAUSE.unpinned };

/** One list for every API, because compatible servers borrow each other's fields. */
export const REFUSED_FIELDS = new Map<string, FieldRule>(
  Object.entries({
    mcp_servers: hosted,
    container: hosted,
    web_search_options: hosted,
    search_parameters: hosted,
    enable_search: hosted,
    plugins: hosted,
    data_sources: hosted,
    chat_template: hosted,
    background_options: hosted,
    background: { because: BECAUSE.stored, harmless: [false] },
    previous_response_id: stored,
    conversation: stored,
    thread: stored,
    prompt: stored,
    cached_content: stored,
    fallback_credit_token: stored,
    user_profile_id: stored,
    workspace_id: stored,
    n: single,
    n_cmpl: single,
    best_of: single,
    use_beam_search: unbounded,
    prediction: unbounded,
    context_management: unbounded,
    compaction: unbounded,
    service_tier: { because: BECAUSE.priced, harmless: ["auto", "default", "standard_only"] },
    speed: { because: BECAUSE.priced, harmless: ["standard"] },
    inference_geo: { because: BECAUSE.priced, harmless: ["global"] },
    modalities: { because: BECAUSE.priced, harmless: [["text"]] },
    audio: { because: BECAUSE.priced },
    image: { because: BECAUSE.priced },
    access_programs: unpinned,
    models: unpinned,
    fallbacks: unpinned,
    route: unpinned,
    preset: unpinned,
    provider: unpinned,
    provideroptions: unpinned,
  }),
);

/** Every name that some server reads as the output limit. */
export const OUTPUT_LIMIT_FIELDS = [
  "max_tokens",
  "max_completion_tokens",
  "max_output_tokens",
  "max_new_tokens",
  "n_predict",
];

/** Tools that the caller runs. Anthropic's have no type. */
export const OWN_TOOLS = new Set<unknown>([undefined, null, "function", "custom"]);

export const IMAGES = new Set<unknown>(["image", "image_url", "input_image"]);

/** Messages, items and blocks that carry all their content with them. */
export const INLINE_CONTENT = new Set<unknown>([
  ...IMAGES,
  ...["message", "text", "input_text", "output_text", "refusal"],
  ...["thinking", "redacted_thinking", "reasoning", "reasoning_text", "configuration_update"],
  ...["tool_use", "tool_result", "function_call", "function_call_output"],
  ...["custom_tool_call", "custom_tool_call_output", "tool_search_call", "tool_search_output"],
  ...["additional_tools", "tool_addition", "tool_removal", "tool_definition", "tool_reference"],
]);
