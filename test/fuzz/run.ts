// npm run fuzz -- [seconds] [seed] [scanner | gateway]
import { CAPS, CappedGateway } from './capped-gateway.js';
import { playSeed } from './gateway-inputs.js';
import { fuzzScanner } from './scanner.js';

const [seconds = 60, seed = Date.now() % 2 ** 31] = process.argv.slice(2, 4).map(Number);
const target = process.argv[4];

/** Each input has the next seed, so `npm run fuzz -- 0 <seed> gateway` plays one again. */
async function fuzzGateway(): Promise<void> {
  console.log(`Fuzzing the gateway for ${seconds} s from seed ${seed}. Caps:`, CAPS);
  const totals = { inputs: 0, failures: 0, longestBlockMs: 0 };
  const end = performance.now() + seconds * 1000;
  let gateway = await CappedGateway.start();
  do {
    const next = seed + totals.inputs++;
    try {
      const { longestBlockMs } = await playSeed(gateway, next);
      totals.longestBlockMs = Math.max(totals.longestBlockMs, Math.round(longestBlockMs));
    } catch (error) {
      console.log(`Seed ${next}: ${String(error)}`);
      totals.failures++;
      process.exitCode = 1;
      gateway.stop();
      gateway = await CappedGateway.start();
    }
  } while (performance.now() < end);
  gateway.stop();
  console.log(totals);
}

if (target !== 'gateway') fuzzScanner(seconds, seed);
if (target !== 'scanner') await fuzzGateway();
