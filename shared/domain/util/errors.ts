/** A failure that the user can act on. It is shown as it stands, with no stack. */
export class UserError extends Error {}

/** The same request may succeed later. */
export class Unreachable extends UserError {}
