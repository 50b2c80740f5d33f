import { afterAll, beforeEach, expect, test } from 'vitest';
import { CappedGateway } from '../fuzz/capped-gateway.js';
import { play, times } from '../fuzz/gateway-inputs.js';
import { connectClient, type Reply } from '../fuzz/peers.js';
import { COSTLY_INPUTS } from './costly-inputs.js';

let gateway: CappedGateway;
let isFit = false;

beforeEach(async ({ onTestFailed }) => {
  if (!isFit) gateway = await CappedGateway.start();
  isFit = true;
  onTestFailed(() => {
    gateway.stop();
    isFit = false;
  });
});
afterAll(() => gateway.stop());

test.each(Object.entries(COSTLY_INPUTS))('%s does not hold the event loop', { timeout: 120_000 }, async (_, make) => {
  const input = make();
  let replies: Reply[] = [];
  await play(gateway, input, async (client) => {
    for (const call of input.calls) replies = await client.send([call]);
  });
  expect(JSON.stringify(replies)).toMatch(input.reply);
});

test.each(['http', 'streams'] as const)(
  'a message of too many values is refused under its id, on %s',
  async (transport) => {
    await gateway.run({}, async () => {
      const client = await connectClient(gateway.ports, { era: 'handshake', transport });
      const ping = (count: number): Promise<Reply[]> =>
        client.send([{ method: 'ping', params: { a: times(count, () => 0) } }]);
      expect(await ping(250_000)).toMatchObject([{ id: 2, error: { code: -32_000 } }]);
      expect(await ping(249_000)).toMatchObject([{ id: 3, result: {} }]);
      client.close();
    });
  },
);
