import { Injectable } from '@nestjs/common';
import { McpConfirmation, McpHealthIndicator, McpModule, OnToolChange } from 'mcp-patchbay/nestjs';
import { expect, it } from 'vitest';
import { fastServer, startApp } from './support.js';

it.each([
  ['servers', () => [McpModule.forRoot({ server: {} })]],
  ['lazy', () => [McpModule.forRoot({ start: { lazey: true } })]],
  ['guard', () => [McpModule.forRoot({ tenants: { gaurd: {} } })]],
  ['tenants', () => [McpModule.forRootAsync({ useFactory: () => ({ tenents: {} }) })]],
  ['inject', () => [McpModule.forRootAsync({ useFactory: () => ({}), injects: [] })]],
  ['scripts', () => [McpModule.forRoot(), McpModule.forFeature({ script: [] })]],
])('does not start with a misspelt "%s"', async (name, imports) => {
  await expect(async () => startApp({ imports: imports() })).rejects.toMatchObject({
    code: 'INVALID_CONFIG',
    message: expect.stringContaining(`Did you mean "${name}"`),
  });
});

it('refuses an unknown option of a decorator or a health check', async () => {
  expect(() => McpConfirmation({ ordre: 1 })).toThrow('"order"');
  expect(() => OnToolChange({ servers: 'a' })).toThrow('"server"');
  const { app } = await startApp({ imports: [McpModule.forRoot()] });
  expect(() => app.get(McpHealthIndicator).check('mcp', { require: ['a'] })).toThrow('"required"');
});

it("asks a confirmation provider of any order before 'allow'", async () => {
  @Injectable()
  @McpConfirmation({ order: 5 })
  class Freeze {
    requestConfirmation = async () => false;
  }
  const imports = [McpModule.forRoot({ confirmation: 'allow', servers: { fast: fastServer() } })];
  const { manager } = await startApp({ imports, providers: [Freeze] });
  await expect(manager.executeTool('echo', { text: 'a' })).rejects.toMatchObject({ code: 'DENIED' });
});
