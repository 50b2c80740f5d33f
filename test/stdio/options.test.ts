import { MCPProcess, StdioTransportPlugin } from 'mcp-patchbay';
import { checkTransportPlugin } from 'mcp-patchbay/testing';
import { expect, test } from 'vitest';

const refusal = (message) =>
  expect.objectContaining({ code: 'INVALID_CONFIG', message: expect.stringMatching(message) });

test.each([
  [{ requestTimeout: 1 }, /no option "requestTimeout".*"requestTimeoutMs"/],
  [{ limits: { maxMessageByte: 1 } }, /no option "limits.maxMessageByte".*"maxMessageBytes"/],
  [{ requestTimeoutMs: '5s' }, /"requestTimeoutMs" to be/],
  [{ args: '-v' }, /"args" to be/],
  [{ command: '' }, /"command" to be/],
])('MCPProcess refuses %j', (options, message) => {
  expect(() => new MCPProcess({ command: 'never-started', ...options } as never)).toThrow(refusal(message));
});

test('checkTransportPlugin refuses a misspelt option, which would skip a check', async () => {
  const checked = checkTransportPlugin(new StdioTransportPlugin(), { command: 'never-started' }, {
    dropConection() {},
  } as never);
  await expect(checked).rejects.toEqual(refusal(/"dropConection".*"dropConnection"/));
});
