// A backend for many users, on any number of replicas, with a chat, an inbox of approvals, questions and logins.
// Run it with: npx tsx examples/nest/main.ts (docs/nestjs.md lists its settings and routes)
import { fileURLToPath } from 'node:url';
import { localhostHostValidation } from '@modelcontextprotocol/sdk/server/middleware/hostHeaderValidation.js';
import { NestFactory } from '@nestjs/core';
import type { NestExpressApplication } from '@nestjs/platform-express';
import { AppModule } from './app.module.js';
import { settings } from './settings.js';

const app = await NestFactory.create<NestExpressApplication>(AppModule, { forceCloseConnections: true });
// It trusts any user name, so it answers only this machine, and not a web page that points its own host name here.
app.use(localhostHostValidation());
// A chat's history holds the images in its results.
app.useBodyParser('json', { limit: '10mb' });
app.useStaticAssets(fileURLToPath(new URL('public', import.meta.url)));
app.enableShutdownHooks();
await app.listen(settings.port, '127.0.0.1');
console.log(`Listening on ${await app.getUrl()}`);
