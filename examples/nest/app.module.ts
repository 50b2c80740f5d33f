import { Module } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { TerminusModule } from '@nestjs/terminus';
import { publicAddressesOnly, WebQuestions } from 'mcp-patchbay';
import { McpModule, type McpModuleOptions } from 'mcp-patchbay/nestjs';
import { officialServer } from '../helpers.js';
import { AccountController } from './account.controller.js';
import { AuditLog } from './audit-log.js';
import { CallLog } from './call-log.js';
import { CallsController } from './calls.controller.js';
import { ChatController } from './chat.controller.js';
import { EventsController } from './events.controller.js';
import { HealthController } from './health.controller.js';
import { PatchbayErrorFilter } from './patchbay-error.filter.js';
import { rules } from './policy.js';
import { RateLimit } from './rate-limit.js';
import { settings } from './settings.js';
import { Shop } from './shop.js';
import { Storage, StorageModule } from './storage.js';

// It asks questions, and on stdio nothing says whose call a question is about. So it is not among the `sharedServers`:
// each user has a process, while they use it. They get neither its tool that fetches URLs nor its environment.
const everything = { script: officialServer('everything'), idleTimeout: 60_000, excludeTools: ['gzip-*', 'get-env'] };

function mcpOptions({ store, servers }: Storage, questions: WebQuestions): McpModuleOptions {
  return {
    store,
    // A call that no rule allows is stored, and waits for a decision. It outlasts its request and this process.
    confirmation: [rules, 'defer'],
    onElicitation: questions.handler,
    oauth: { redirectUri: new URL('/oauth/callback', settings.publicUrl).href },
    tenants: {
      servers: async (user) => {
        // It comes first, to keep its tools' names, and no server of the user's may take its place and its rule.
        const { everything: _, ...added } = await servers.get(user);
        return { everything, ...added };
      },
      guard: {
        exempt: { everything },
        allowRequest: (request) => settings.trustedOrigins.includes(request.url.origin) || publicAddressesOnly(request),
      },
    },
  };
}

@Module({
  imports: [
    StorageModule,
    TerminusModule,
    McpModule.forRootAsync({
      imports: [StorageModule],
      inject: [Storage, WebQuestions],
      useFactory: mcpOptions,
    }),
  ],
  controllers: [ChatController, CallsController, AccountController, EventsController, HealthController],
  providers: [Shop, CallLog, AuditLog, RateLimit, { provide: APP_FILTER, useClass: PatchbayErrorFilter }],
})
export class AppModule {}
