const SYLLABLES = "ba de fi go hu ka le mi no pu ra se ti vo wu ya ze bri clo dra".split(" ");
const INDUSTRIES = ["Freight", "Dental", "Tooling", "Farming", "Insurance", "Software", "Retail"];
const PROBLEMS = ["quoting", "invoicing", "scheduling", "onboarding", "forecasting", "auditing"];
const HEADER =
  "Account ID,Account Name,Domain,Industry,Employees,Stage,Renewal Date,Stated Problem,Next Step,Decision Process";

/** A different word for each number below 160,000. */
export function nameOf(number) {
  const digits = [1, 20, 400, 8000].map((place) => SYLLABLES[Math.floor(number / place) % SYLLABLES.length]);
  return `${digits.join("").replace(/^./, (first) => first.toUpperCase())} Works`;
}

/** A CRM's export, of about 560 bytes an account as JSON. Ids come in no order, and `edition` changes every row. */
export function csvOf(accounts, edition = 1) {
  const rows = Array.from({ length: accounts }, (_, number) =>
    [
      `AC-${String((number * 7919) % 1_000_003).padStart(7, "0")}`,
      nameOf(number),
      `${nameOf(number).split(" ")[0].toLowerCase()}.example`,
      INDUSTRIES[number % INDUSTRIES.length],
      10 + (number % 990),
      `Stage ${edition}`,
      `2027-${String(1 + (number % 12)).padStart(2, "0")}-15`,
      `"Their ${PROBLEMS[number % PROBLEMS.length]} takes days, because each case is checked by hand and then typed into a second system."`,
      `"Send the pilot's terms, and ask who signs for an order of ${number} units before the quarter ends."`,
      `"The head of ${PROBLEMS[(number + 1) % PROBLEMS.length]} recommends, and finance signs once the security review has been passed."`,
    ].join(),
  );
  return [HEADER, ...rows].join("\n");
}
