/** The object that each bound handler belongs to, so that a host which is given only the handler can close it. */
export const handlerOwners = new WeakMap<object, unknown>();
