import { randomUUID } from 'node:crypto';
import { backoffMs, messageOf, PatchbayError, settledWithin } from '../../src/plugin/index.js';
import { ignore } from '../shared/errors.js';
import {
  HEARTBEAT_PERIOD_MS,
  MAX_REPLICA_WAIT_MS,
  type PendingIndexEntry,
  type PendingItem,
  type PendingRecords,
  type PendingStatus,
  type Unwatch,
} from './pending-records.js';

type AnyRecords = PendingRecords<PendingItem>;

/** The place where a request's owner looks for an answer. */
interface StatusSlot {
  read(): Promise<PendingStatus | undefined>;
  write(status: PendingStatus): Promise<void>;
  delete(): Promise<void>;
  watch(listener: () => void): Unwatch;
}

/**
 * Stores an answer for a request that waits on another replica, and resolves to whether its owner accepted it. It needs
 * no lock: if two answers overwrite each other, the owner takes one and writes the receipt for that.
 */
export async function submitAnswer(records: AnyRecords, id: string, value: unknown): Promise<boolean> {
  let slot = statusRecord(records, id);
  let status = await slot.read();
  if (!(await records.readItem(id))) return false;
  if (!status) {
    slot = legacyIndexEntry(records, id);
    status = await slot.read();
  }
  if (!status || status.answer) return false;
  const token = randomUUID();
  await slot.write({ ...status, answer: { token, value } });

  const { owner } = status;
  let hasSeenItem = false;
  const decide = async (): Promise<boolean | undefined> => {
    if ((await slot.read())?.answer) {
      // If the request ended just before the write above, nobody else will delete the status.
      hasSeenItem ||= (await records.readItem(id)) !== undefined;
      if (hasSeenItem && (await records.isAlive(owner))) return undefined;
      // Withdraw the answer: an owner that was only paused must not accept one that has been reported as rejected.
      await slot.delete();
    }
    return records.takeReceipt(token);
  };
  return untilDecided(slot, decide);
}

/** Calls `decide` after each change of the slot, and from time to time, since the death of an owner changes nothing. */
async function untilDecided(slot: StatusSlot, decide: () => Promise<boolean | undefined>): Promise<boolean> {
  const deadline = Date.now() + MAX_REPLICA_WAIT_MS;
  let problem = 'the replica on which the request waits has not taken it';
  let wake = ignore;
  const unwatch = slot.watch(() => wake());
  try {
    for (let round = 1; ; round++) {
      const isLast = Date.now() >= deadline;
      const changed = new Promise<void>((resolve) => (wake = resolve));
      const isAccepted = await decide().catch((error: unknown) => void (problem = messageOf(error)));
      if (isAccepted !== undefined) return isAccepted;
      if (isLast) break;
      const pauseMs = unwatch ? HEARTBEAT_PERIOD_MS : backoffMs(round, 100, 500);
      await settledWithin(changed, Math.min(pauseMs, Math.max(deadline - Date.now(), 0)));
    }
  } finally {
    unwatch?.();
  }
  throw new PatchbayError('OUTCOME_UNKNOWN', `The answer was stored, and may or may not count: ${problem}`);
}

function statusRecord(records: AnyRecords, id: string): StatusSlot {
  return {
    read: () => records.readStatus(id),
    write: (status) => records.writeStatus(status),
    delete: () => records.deleteStatus(id),
    watch: (listener) => records.watchStatus(id, listener),
  };
}

/** A replica of a release before 0.6.0 looks for answers in the index. */
function legacyIndexEntry(records: AnyRecords, id: string): StatusSlot {
  const isThis = (entry: PendingIndexEntry): boolean => entry.id === id && !entry.hasStatusRecord;
  const update = (change: (entry: PendingIndexEntry) => PendingIndexEntry[]): Promise<void> =>
    records.updateIndex((index) => ({
      ...index,
      entries: index.entries.flatMap((entry) => (isThis(entry) ? change(entry) : entry)),
    }));
  return {
    read: async () => (await records.readIndex()).entries.find(isThis),
    // That release takes an answer that was overwritten for one that was rejected.
    write: (status) => update((entry) => [entry.answer ? entry : status]),
    delete: () => update(() => []),
    watch: (listener) => records.watchIndex(listener),
  };
}
