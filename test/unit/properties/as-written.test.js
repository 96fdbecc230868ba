import assert from "node:assert/strict";
import * as fc from "fast-check";
import { READERS } from "../../support/readers.js";
import { holds } from "./holds.js";

const oneOf = (...items) => fc.constantFrom(...items);
const joined = (piece, gap, maxLength) => fc.array(piece, { minLength: 1, maxLength }).map((all) => all.join(gap));
const inTurn = (...pieces) => fc.tuple(...pieces).map((all) => all.join(""));

const name = oneOf("a", "xy", "T", "π", "é", "3", "10", "1986", "2.5");
const operand = fc.oneof(
  name,
  name,
  inTurn(name, oneOf("(a+b)", "(*)", "[i]", "[i](x)", "<T>", "<std::a>", "%", "_1")),
);
const operator = oneOf(
  ..."***_~+-/\\^=<>&|#!:",
  "**",
  "**",
  "***",
  "__",
  "~~",
  "\\\\",
  "<<",
  "->",
  "&&",
  "*-",
  "&amp;",
);
/** An operator has a space on both sides or on neither. Marks that hug a word from outside are how markup is meant. */
const term = fc
  .tuple(operator, oneOf("", "", " "), fc.oneof(operand, oneOf("(a+b)", "(2*3)")))
  .map(([sign, gap, right]) => gap + sign + gap + right);
const expression = inTurn(operand, joined(term, "", 4));
const path = inTurn(
  oneOf("\\\\host\\", "C:\\", "C:\\a\\"),
  joined(oneOf("share", "_old", ".env", "*", "$x", "(1)", "#2"), "\\", 3),
);
const glob = inTurn(
  oneOf("src/", "~/", "**/"),
  joined(oneOf("*", "**", "*.ts", "__init__.py", "lib"), "/", 3),
  oneOf(".js", "/a"),
);
const word = oneOf(
  "word",
  "and",
  "語",
  "~5",
  "*args",
  "**kwargs",
  "__main__",
  "&lt;",
  "&#65;",
  "&copy;",
  "<b>",
  "</b>",
  "\\d+\\.",
  "\\(x\\)",
);
const opening = oneOf(
  "",
  "",
  "",
  "+ ",
  "+ 5 ",
  "1986. ",
  "2005. ",
  "2) ",
  "007. ",
  ">= ",
  "> 5 ",
  ">>> ",
  "* * ",
  "[INFO]: ",
);
const line = fc.oneof(
  { weight: 5, arbitrary: inTurn(opening, joined(fc.oneof(expression, expression, path, glob, word), " ", 5)) },
  inTurn(oneOf("+ ", "- ", "* ", "> ", "= ", "# "), oneOf("5", "$2.50", "3*4", "10%")),
  oneOf("", "=", "-", "*"),
);
const unmarked = inTurn(line, oneOf("\n", "\n\n"), joined(line, "\n", 5), oneOf("\nend"));

const substance = (text) => text.replace(/\s/g, "");

for (const [channel, read] of Object.entries(READERS)) {
  holds(
    `${channel} keeps every letter, digit and operator of text that has no markup`,
    300,
    { unmarked },
    ({ unmarked }) => assert.equal(substance(read(unmarked)), substance(unmarked)),
  );
}

holds(
  "markup that is meant is rendered, and the sums around it are kept",
  300,
  {
    // What looks like a tag is shown as written, with any markup inside it.
    before: expression.filter((sum) => !/<[^>]*$/.test(sum)),
    after: expression,
    style: oneOf("**%**", "*%*", "_%_", "~~%~~", "`%`", "[%](https://a.example)"),
  },
  ({ before, after, style }) => {
    for (const read of [READERS.Telegram, READERS.Slack])
      assert.equal(read(`${before} ${style.replace("%", "so it is")} ${after}`), `${before} so it is ${after}`);
  },
);
