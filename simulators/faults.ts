/** A dropped connection: thrown from a simulator's `fetch`, or the error of a body that was cut off. */
export class HangUp extends Error {
  override name = "HangUp";
  override message = "The simulated service closed the connection";
}

/** Chooses what goes wrong with each request: scripted faults first, then `decide`. */
export class Faults<Operation extends string, Fault extends string> {
  decide: ((operation: Operation, body: string) => Fault | undefined) | undefined;
  readonly #scripts = new Map<Operation, { fault: Fault; times: number }[]>();

  /** `times` may be Infinity, for an outage that lasts until `clear`. */
  next(operation: Operation, fault: Fault, times = 1): void {
    if (times > 0) this.#scripts.set(operation, [...(this.#scripts.get(operation) ?? []), { fault, times }]);
  }

  /** Drops the scripted faults and `decide`. */
  clear(): void {
    this.#scripts.clear();
    this.decide = undefined;
  }

  /** A scripted fault that cannot apply to this request waits for a later one. */
  take(operation: Operation, applies: (fault: Fault) => boolean = () => true, body = ""): Fault | undefined {
    const script = this.#scripts.get(operation);
    const scripted = script?.[0];
    const fault = scripted?.fault ?? this.decide?.(operation, body);
    if (fault === undefined || !applies(fault)) return undefined;
    if (scripted && --scripted.times <= 0) script?.shift();
    return fault;
  }
}
