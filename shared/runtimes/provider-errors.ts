// Finds the error in a reply or an event, whichever vendor spelled it, and the part of it that is safe to keep.

import { KIB } from "../domain/util/limits.ts";
import { isJson, type Json } from "../domain/util/text.ts";

const MAX_WORDS_LENGTH = 8 * KIB;
/** A few words, or a number. A message has spaces, and a key has digits among its letters or is longer. */
const NAMED_CODE = /^(?=.{1,48}$)[a-z]+(?:[_.][a-z]+)*$/i;
const NUMBERED_CODE = /^\d{1,6}$/;

export interface VendorError {
  code: string | null;
  /** The HTTP status that it names for itself, as it may inside a 200. */
  status: number | null;
  /** Only to be searched. It may quote a key or somebody's words. */
  words: string;
}

/** Null unless it is in a model API's own format. A proxy's `{ "message": … }` is not. */
export function errorIn(body: unknown): VendorError | null {
  const fields = errorFields(body);
  if (!fields) return null;
  const { type, code, status, message, details, metadata } = fields;
  const said = [type, code, status, message, details, isJson(metadata) ? metadata.raw : null];
  return {
    code: codeAmong(isJson(details) ? details.error_code : null, code, type === "error" ? null : type, status),
    status: [code, status].map(Number).find((number) => number >= 400 && number < 600) ?? null,
    words: shortenedWords(JSON.stringify(said)),
  };
}

function errorFields(body: unknown): Json | null {
  // Gemini wraps its error in a list.
  const outer = Array.isArray(body) ? body[0] : body;
  if (!isJson(outer)) return null;
  const inner = [
    outer.error,
    // Workers AI.
    Array.isArray(outer.errors) && outer.errors[0],
    // A failed response of OpenAI's, and a failed choice of OpenRouter's.
    isJson(outer.response) && outer.response.error,
    Array.isArray(outer.choices) && outer.choices[0]?.error,
  ].find(isJson);
  if (inner) return inner;
  // Ollama and xAI.
  if (outer.error && typeof outer.error === "string") return { code: outer.code, message: outer.error };
  // Mistral and vLLM, and OpenAI's event.
  return outer.object === "error" || outer.type === "error" ? outer : null;
}

/** The first name that is safe to keep, or else the first number. */
export function codeAmong(...candidates: unknown[]): string | null {
  const texts = candidates.filter((each) => typeof each === "string" || typeof each === "number").map(String);
  return texts.find((text) => NAMED_CODE.test(text)) ?? texts.find((text) => NUMBERED_CODE.test(text)) ?? null;
}

export function shortenedWords(words: string): string {
  return words.slice(0, MAX_WORDS_LENGTH);
}
