import { randomUUID } from 'node:crypto';
import { readdir, readlink, rm, stat, writeFile } from 'node:fs/promises';
import { hostname } from 'node:os';
import { join } from 'node:path';
import { hashOf, retryWhileBusy } from '../../src/plugin/index.js';
import { ignore } from '../shared/errors.js';
import { LEASE_MS, type Lease } from './lease.js';

/**
 * A contender writes a claim file and then lists the folder. It holds the lock if it sees no other live claim; of two
 * that overlap, at least one sees the other. Each claim has a unique name, so removing a stale claim can never remove a
 * live one, which can happen with a single lock file.
 */
export async function fileLease(folder: string, lock: string): Promise<Lease> {
  const processSpace = await identifyProcessSpace();
  const ownClaim = [lock, processSpace, process.pid, randomUUID()].join('.');
  const write = (): Promise<void> =>
    retryWhileBusy(() => writeFile(join(folder, ownClaim), new Date().toISOString(), { mode: 0o600 }), ['EBUSY']);
  const remove = (claim: string): Promise<void> => retryWhileBusy(() => rm(join(folder, claim), { force: true }));

  async function isLive(claim: string): Promise<boolean> {
    const [, space, pid] = claim.split('.');
    const renewedAt = await stat(join(folder, claim)).then(({ mtimeMs }) => mtimeMs, ignore);
    if (renewedAt === undefined) return false;
    const hasEnded = space === processSpace && !isRunning(Number(pid));
    if (!hasEnded && Math.abs(Date.now() - renewedAt) < LEASE_MS) return true;
    await remove(claim);
    return false;
  }

  async function hasRival(): Promise<boolean> {
    const rivals = (await readdir(folder)).filter((claim) => claim.startsWith(`${lock}.`) && claim !== ownClaim);
    return (await Promise.all(rivals.map(isLive))).includes(true);
  }

  return {
    async tryAcquire() {
      if (await hasRival()) return false;
      await write();
      if (!(await hasRival())) return true;
      await remove(ownClaim);
      return false;
    },
    renew: write,
    release: () => remove(ownClaim),
  };
}

/** Identifies the PID namespace. Containers can share a folder and a host name, but not each other's processes. */
async function identifyProcessSpace(): Promise<string> {
  return hashOf([hostname(), await readlink('/proc/self/ns/pid').catch(ignore)]).slice(0, 12);
}

function isRunning(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return (error as NodeJS.ErrnoException).code !== 'ESRCH';
  }
}
