// A Nest application that lists tools, calls them, streams their changes and takes approvals.
// Run it with: npx tsx examples/nest/main.ts (docs/nestjs.md lists its routes)
import { localhostHostValidation } from '@modelcontextprotocol/sdk/server/middleware/hostHeaderValidation.js';
import { NestFactory } from '@nestjs/core';
import { AppModule } from './app.module.js';

const app = await NestFactory.create(AppModule, { forceCloseConnections: true });
// It has no login, so it answers only this machine, and not a web page that points its own host name here.
app.use(localhostHostValidation());
app.enableShutdownHooks();
await app.listen(process.env.PORT ?? 3000, '127.0.0.1');
console.log(`Listening on ${await app.getUrl()}`);
