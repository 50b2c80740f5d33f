/** The result of `work`, or `undefined` if it throws. */
export function tryOrNothing<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
