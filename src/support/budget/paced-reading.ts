import type { Readable } from 'node:stream';
import type { Budget } from '../../contracts/budget.js';

/** Call it for each chunk of a flowing stream. It pauses the stream while its tenant waits for a turn of the event loop. */
export function paceReading(stream: Readable, budget: Budget | undefined): void {
  const turn = budget?.step();
  if (!turn) return;
  stream.pause();
  void turn.then(() => stream.resume());
}
