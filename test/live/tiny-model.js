import { writeFileSync } from "node:fs";

const EMBEDDING = 64;
const FEED_FORWARD = 128;
const ALIGNMENT = 32;
const WORDS = ["toll", "gate", "road", "bridge", "river", "coin", "cart", "lantern"];
const TOKEN_TYPE = { word: 1, unknown: 2, control: 3, byte: 6 };
const VALUE_TYPE = { uint32: 4, int32: 5, float32: 6, string: 8, array: 9 };
const F32_TENSOR = 0;

export const CONTEXT_TOKENS = 65_536;

const hex = (byte) => byte.toString(16).toUpperCase().padStart(2, "0");
const VOCABULARY = [
  { text: "<unk>", type: TOKEN_TYPE.unknown },
  { text: "<s>", type: TOKEN_TYPE.control },
  { text: "</s>", type: TOKEN_TYPE.control },
  ...Array.from({ length: 256 }, (_, byte) => ({ text: `<0x${hex(byte)}>`, type: TOKEN_TYPE.byte })),
  ...WORDS.map((word) => ({ text: `▁${word}`, type: TOKEN_TYPE.word })),
];

const bytesOf = (numbers) => Buffer.from(numbers.buffer);
const encode = {
  uint32: (value) => bytesOf(Uint32Array.of(value)),
  int32: (value) => bytesOf(Int32Array.of(value)),
  uint64: (value) => bytesOf(BigUint64Array.of(BigInt(value))),
  float32: (value) => bytesOf(Float32Array.of(value)),
  string: (value) => Buffer.concat([encode.uint64(Buffer.byteLength(value)), Buffer.from(value)]),
};
const scalar = (type, value) => [encode.uint32(VALUE_TYPE[type]), encode[type](value)];
const perToken = (type, pick) => [
  encode.uint32(VALUE_TYPE.array),
  encode.uint32(VALUE_TYPE[type]),
  encode.uint64(VOCABULARY.length),
  ...VOCABULARY.map((token) => encode[type](pick(token))),
];
const aligned = (bytes) => Buffer.concat([bytes], Math.ceil(bytes.length / ALIGNMENT) * ALIGNMENT);

/** Writes a GGUF model that answers any prompt with random whole words until it reaches the token limit. */
export function writeTinyModel(path) {
  const metadata = Object.entries({
    "general.architecture": scalar("string", "llama"),
    "llama.block_count": scalar("uint32", 1),
    "llama.context_length": scalar("uint32", CONTEXT_TOKENS),
    "llama.embedding_length": scalar("uint32", EMBEDDING),
    "llama.feed_forward_length": scalar("uint32", FEED_FORWARD),
    "llama.attention.head_count": scalar("uint32", 2),
    "llama.attention.layer_norm_rms_epsilon": scalar("float32", 1e-5),
    "tokenizer.ggml.model": scalar("string", "llama"),
    "tokenizer.ggml.tokens": perToken("string", (token) => token.text),
    "tokenizer.ggml.scores": perToken("float32", () => 0),
    "tokenizer.ggml.token_type": perToken("int32", (token) => token.type),
  });
  const weights = Object.entries(tensors());
  const header = [Buffer.from("GGUF"), encode.uint32(3), encode.uint64(weights.length), encode.uint64(metadata.length)];
  for (const [key, value] of metadata) header.push(encode.string(key), ...value);
  let data = Buffer.alloc(0);
  for (const [name, { shape, values }] of weights) {
    header.push(encode.string(`${name}.weight`), encode.uint32(shape.length), ...shape.map(encode.uint64));
    header.push(encode.uint32(F32_TENSOR), encode.uint64(data.length));
    data = Buffer.concat([data, aligned(bytesOf(values))]);
  }
  writeFileSync(path, Buffer.concat([aligned(Buffer.concat(header)), data]));
}

/** The block adds nothing, so the first component of `output` alone decides how likely each token is. */
function tensors() {
  const zeros = (columns, rows) => ({ shape: [columns, rows], values: new Float32Array(columns * rows) });
  const norm = { shape: [EMBEDDING], values: new Float32Array(EMBEDDING).fill(1) };
  const square = zeros(EMBEDDING, EMBEDDING);
  const firstComponent = (pick) => {
    const tensor = zeros(EMBEDDING, VOCABULARY.length);
    for (const [row, token] of VOCABULARY.entries()) tensor.values[row * EMBEDDING] = pick(token);
    return tensor;
  };
  return {
    token_embd: firstComponent(() => 1),
    output_norm: norm,
    output: firstComponent((token) => (token.type === TOKEN_TYPE.word ? 3 : -3)),
    "blk.0.attn_norm": norm,
    "blk.0.attn_q": square,
    "blk.0.attn_k": square,
    "blk.0.attn_v": square,
    "blk.0.attn_output": square,
    "blk.0.ffn_norm": norm,
    "blk.0.ffn_gate": zeros(EMBEDDING, FEED_FORWARD),
    "blk.0.ffn_up": zeros(EMBEDDING, FEED_FORWARD),
    "blk.0.ffn_down": zeros(FEED_FORWARD, EMBEDDING),
  };
}
