import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { expect } from 'vitest';

/** Waits until nothing holds the targets of these `WeakRef`s. */
export async function expectCollected(references) {
  setFlagsFromString('--expose-gc');
  const collectGarbage = runInNewContext('gc');
  const countAlive = () => (collectGarbage(), references.filter((reference) => reference.deref()).length);
  await expect.poll(countAlive).toBe(0);
}
