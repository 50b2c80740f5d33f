import 'reflect-metadata';
import { All, Controller, Module, Req, Res } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import fastify from 'fastify';
import { createGateway } from 'mcp-patchbay/gateway';
import { expect, onTestFinished, test } from 'vitest';
import { recordingLogger, textOf } from '../support/index.js';
import { testManager, testPool } from '../support/manager.js';
import { startPuppet } from '../support/puppet.js';
import { connectHost, INITIALIZE, post } from './support.js';

const MOUNTINGS = {
  'its wrappers': (gateway, request, reply) => gateway.handle(request, reply),
  'Node’s objects and the body': (gateway, request, reply) => gateway.handle(request.raw, reply.raw, request.body),
};

async function nestApplication(serve) {
  class McpController {
    handle(request, reply) {
      return serve(request, reply);
    }
  }
  const { prototype } = McpController;
  Req()(prototype, 'handle', 0);
  Res()(prototype, 'handle', 1);
  All()(prototype, 'handle', Object.getOwnPropertyDescriptor(prototype, 'handle'));
  Controller('mcp')(McpController);
  class AppModule {}
  Module({ controllers: [McpController] })(AppModule);
  const app = await NestFactory.create(AppModule, new FastifyAdapter({ forceCloseConnections: true }), {
    logger: false,
  });
  onTestFinished(() => app.close());
  await app.listen(0, '127.0.0.1');
  return `${await app.getUrl()}/mcp`;
}

test.each(Object.keys(MOUNTINGS))('Nest’s Fastify adapter serves clients of both eras through %s', async (mounting) => {
  const manager = testManager();
  await manager.connectServer('s', (await startPuppet()).config());
  const gateway = createGateway(manager);
  const url = await nestApplication((request, reply) => MOUNTINGS[mounting](gateway, request, reply));
  onTestFinished(() => gateway.close());
  for (const era of ['handshake', 'stateless'])
    expect(textOf(await (await connectHost(era, { url })).call('echo'))).toBe('puppet:echo');
});

test('tenantOf gets Fastify’s own request, and the headers that a hook has set are sent', async () => {
  const gateway = createGateway({ pool: testPool(), tenantOf: (request) => request.user });
  const app = fastify({ forceCloseConnections: true });
  app.addHook('onRequest', async (request, reply) => {
    request.user = request.headers['x-user'];
    reply.header('access-control-allow-origin', 'https://app.example.com');
  });
  app.all('/mcp', gateway.handle);
  onTestFinished(() => gateway.close().then(() => app.close()));
  const url = `${await app.listen({ port: 0, host: '127.0.0.1' })}/mcp`;
  const headers = { 'access-control-allow-origin': 'https://app.example.com' };
  expect(await post(url, INITIALIZE, { 'x-user': 'u' })).toMatchObject({ status: 200, headers });
  expect(await post(url, INITIALIZE)).toMatchObject({ status: 401, headers });
});

test('handle does not reject, even for what is no request', async () => {
  const { logger, warnings } = recordingLogger();
  const { handle } = createGateway(testManager(), { logger });
  await Promise.all([handle(undefined, undefined), handle({}, {}), handle({ raw: {} }, { raw: {} })]);
  expect(warnings()).toHaveLength(3);
});
