const FAULTY_SHARE = 0.004;

/** Only faults that pass. After a final refusal nothing would be owed. */
const FAULTS = {
  telegram: {
    webhook: ["lose-ack"],
    other: ["429", "502-nothing-stored", "store-then-500", "store-then-hang-up"],
  },
  slack: {
    event: ["lose-ack", "lose-first-try", "overlapping-retry"],
    other: ["429", "502-nothing-stored", "store-then-internal-error", "store-then-hang-up"],
  },
  callback: { other: ["500", "429", "store-then-hang-up"] },
  claw: {
    create: ["run-then-hang-up", "run-then-502", "hang-up-before-run", "boot-503", "plain-429"],
    retrieve: ["503", "hang-up"],
  },
  apis: { create: ["rate-limit", "overloaded", "cut-stream", "run-then-hang-up"] },
};

/** Has every simulator fail now and then. Gives their `count` so far, and `stop`. */
export function injectFaults(outside) {
  const { telegram, slack, claw, apis, receivers } = outside;
  const simulators = [
    ...Object.entries({ telegram, slack, claw, apis }),
    ...receivers.values().map((receiver) => ["callback", receiver]),
  ];
  const injected = { count: 0, stop: () => simulators.map(([, { faults }]) => faults.clear()) };
  for (const [name, { faults }] of simulators) {
    faults.decide = (operation) => {
      const choices = FAULTS[name][operation] ?? FAULTS[name].other;
      if (!choices || Math.random() >= FAULTY_SHARE) return undefined;
      injected.count++;
      return choices[Math.floor(Math.random() * choices.length)];
    };
  }
  return injected;
}
