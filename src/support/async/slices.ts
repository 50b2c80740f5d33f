import { setImmediate } from 'node:timers/promises';

const SLICE_MS = 5;
const BATCH_SIZE = 32;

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

/** Gives a function to call between the steps of long work. Every few milliseconds, it gives a turn to wait for. */
export function slicer(): () => Promise<void> | undefined {
  let deadline = performance.now() + SLICE_MS;
  const restart = (): void => void (deadline = performance.now() + SLICE_MS);
  return () => (performance.now() < deadline ? undefined : nextFreeTurn().then(restart));
}

/** Like `map`, but it lets the event loop run every few milliseconds. A quick list takes no turn of the loop. */
export async function mapInSlices<Item, Result>(
  items: readonly Item[],
  work: (item: Item) => Result,
): Promise<Result[]> {
  const pause = slicer();
  const results: Result[] = [];
  for (const item of items) {
    results.push(work(item));
    const turn = pause();
    if (turn) await turn;
  }
  return results;
}

/** Like `Promise.all` over `map`, for work on a store. It is limited because a state folder opens a file for each item. */
export async function mapInBatches<Item, Result>(
  items: readonly Item[],
  work: (item: Item) => Promise<Result>,
): Promise<Result[]> {
  const results: Result[] = [];
  for (let start = 0; start < items.length; start += BATCH_SIZE) {
    results.push(...(await Promise.all(items.slice(start, start + BATCH_SIZE).map(work))));
  }
  return results;
}
