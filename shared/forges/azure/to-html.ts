import { Parser, Renderer, type Tokens } from "marked";
import { lex } from "../../channels/markdown/lex.ts";

const COMMENT = /^<!--[^<>]*-->\s*$/;

/** A work item's comment is HTML. All the tags in the result are ours, and what looks like one in the text stays text. */
export function toHtml(markdown: string): string {
  const tokens = lex(markdown);
  return tokens ? Parser.parse(tokens, { renderer: new InertRenderer() }).trim() : asWritten(markdown);
}

class InertRenderer extends Renderer {
  /** Azure drops HTML comments, and our mark is one. As text it is kept, whatever becomes of the style. */
  override html({ text, block }: Tokens.HTML | Tokens.Tag): string {
    if (COMMENT.test(text)) return `<span style="display:none">${asWritten(text.trim())}</span>`;
    return block ? `<p>${asWritten(text.trim())}</p>` : asWritten(text);
  }

  /** marked would pass on as it is the text that follows a tag such as `<pre>`. */
  override text(token: Tokens.Text | Tokens.Escape): string {
    if ("tokens" in token && token.tokens) return this.parser.parseInline(token.tokens);
    // Escapes and emphasis vanish, so the pieces around them could add up to a mark.
    return asWritten(token.text.replace(/<(?=!|$)/g, "<\u200b"));
  }

  override link({ href, tokens }: Tokens.Link): string {
    const label = this.parser.parseInline(tokens);
    return /^https?:\/\//i.test(href) ? `<a href="${asWritten(href)}">${label}</a>` : label;
  }

  override image({ raw }: Tokens.Image): string {
    return asWritten(raw);
  }

  override checkbox({ checked }: Tokens.Checkbox): string {
    return checked ? "[x] " : "[ ] ";
  }
}

function asWritten(text: string): string {
  return text.replace(/[&<>"]/g, (character) => `&#${character.charCodeAt(0)};`).replaceAll("\n", "<br>");
}
