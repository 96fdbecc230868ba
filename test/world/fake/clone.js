/** What crosses to an object or the queue. Nearly all of it is plain, which is much quicker to copy by hand. */
export function clone(value) {
  if (typeof value === "function" || typeof value === "symbol") return structuredClone(value);
  if (typeof value !== "object" || value === null) return value;
  if (Array.isArray(value)) return value.map(clone);
  if (Object.getPrototypeOf(value) !== Object.prototype || Object.hasOwn(value, "__proto__"))
    return structuredClone(value);
  const copy = {};
  for (const key in value) copy[key] = clone(value[key]);
  return copy;
}
