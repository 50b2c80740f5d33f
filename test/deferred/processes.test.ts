import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { tempDir } from '../support/index.js';
import { shop } from './support.js';

const script = fileURLToPath(new URL('request.mjs', import.meta.url));

test.each(['AI SDK, UI messages', 'LangChain, middleware', 'LangGraph, ToolNode', 'OpenAI Agents'])(
  '%s: one process asks, and two others get the answer at once and run the call once',
  async (flow) => {
    const [{ puppet, sent }, folder] = [await shop(), tempDir()];
    const request = async (step) =>
      JSON.parse((await promisify(execFile)(process.execPath, [script, flow, folder, puppet.url, step])).stdout);
    expect([await request('ask'), sent()]).toEqual([{ requests: 1, text: '' }, []]);
    const replies = await Promise.all([request('answer'), request('answer')]);
    expect([replies, sent()]).toEqual([Array(2).fill({ requests: 0, text: 'refund 1' }), [{ amount: 5 }]]);
  },
);
