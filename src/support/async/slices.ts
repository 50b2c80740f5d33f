import { setImmediate } from 'node:timers/promises';

const SLICE_MS = 5;

let latestTurn: Promise<void> = Promise.resolve();

/** Waits for a turn of the event loop that no other caller gets, so that blocking steps do not run back to back. */
export function nextFreeTurn(): Promise<void> {
  return (latestTurn = latestTurn.then(() => setImmediate()));
}

/** Does `work` for each item, and lets the event loop run every few milliseconds. */
export async function forEachInSlices<Item>(items: Iterable<Item>, work: (item: Item) => void): Promise<void> {
  await nextFreeTurn();
  let deadline = performance.now() + SLICE_MS;
  for (const item of items) {
    work(item);
    if (performance.now() < deadline) continue;
    await nextFreeTurn();
    deadline = performance.now() + SLICE_MS;
  }
}
