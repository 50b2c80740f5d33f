import { expect, onTestFinished, test } from 'vitest';
import { CAPS, type Caps, CappedGateway } from './capped-gateway.js';
import { playSeed, times } from './gateway-inputs.js';

async function gatewayWith(caps: Partial<Caps> = {}): Promise<CappedGateway> {
  const gateway = await CappedGateway.start({ ...CAPS, ...caps });
  onTestFinished(() => gateway.stop());
  return gateway;
}

test('generated lists and requests are answered within the caps', { timeout: 240_000 }, async () => {
  const gateway = await gatewayWith();
  for (const seed of times(12, (index) => index))
    await expect(playSeed(gateway, seed), `seed ${seed}`).resolves.toBeDefined();
});

test.each([
  ['spin', { cpuMs: 500 }, 'over 500 ms of CPU time'],
  ['hoard', { heapMb: 128 }, 'heap out of memory'],
] as const)('a gateway that is made to %s fails its input', async (kind, caps, message) => {
  const gateway = await gatewayWith(caps);
  await expect(gateway.run({}, () => gateway.send({ kind }))).rejects.toThrow(message);
});

test('a block past the cap fails its input', async () => {
  await expect(playSeed(await gatewayWith({ blockMs: 0.1 }), 0)).rejects.toThrow('The event loop was held');
});
