// Each face is checked against an oracle, and against a twin manager in which nothing that is hidden exists.

import { describe, expect, it } from 'vitest';
import { expectConfined, forWorlds } from './property/check.js';
import { FACES } from './property/faces.js';
import { useLedger } from './property/world.js';

const ledger = useLedger();

describe('a drawn toolset shows and runs its own tools, with the bound values, and nothing else', () => {
  it.each(Object.entries(FACES))('through %s', async (name, open) => {
    const boundCalls = await forWorlds(ledger, name, (world, drawn) => expectConfined(open, world, drawn));
    expect(boundCalls).not.toHaveLength(0);
  });
});
