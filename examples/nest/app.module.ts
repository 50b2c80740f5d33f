import { Module } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { TerminusModule } from '@nestjs/terminus';
import { confirmationRules, publicAddressesOnly, WebApprovals, WebQuestions } from 'mcp-patchbay';
import { McpModule, type McpModuleOptions } from 'mcp-patchbay/nestjs';
import { officialServer } from '../helpers.js';
import { AccountController } from './account.controller.js';
import { AppController } from './app.controller.js';
import { AuditLog } from './audit-log.js';
import { EventsController } from './events.controller.js';
import { PatchbayErrorFilter } from './patchbay-error.filter.js';
import { RateLimit } from './rate-limit.js';
import { settings } from './settings.js';
import { Storage, StorageModule, UserServers } from './storage.js';

// It asks questions, and on stdio nothing says whose call a question is about. So it is not among the `sharedServers`:
// each user has a process, while they use it. They get neither its tool that fetches URLs nor its environment.
const everything = { script: officialServer('everything'), idleTimeout: 60_000, excludeTools: ['gzip-*', 'get-env'] };

function mcpOptions(
  { store }: Storage,
  servers: UserServers,
  approvals: WebApprovals,
  questions: WebQuestions,
): McpModuleOptions {
  return {
    store,
    // The rule names its server, since a user's own server could have an "echo" too.
    confirmation: [confirmationRules([{ action: 'allow', server: 'everything', tool: 'echo' }]), approvals],
    onElicitation: questions.handler,
    oauth: { redirectUri: new URL('/oauth/callback', settings.publicUrl).href },
    tenants: {
      servers: async (user) => {
        // It comes first, to keep its tools' names, and no server of the user's may take its place and its rule.
        const { everything: _, ...added } = await servers.list(user);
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
      inject: [Storage, UserServers, WebApprovals, WebQuestions],
      useFactory: mcpOptions,
    }),
  ],
  controllers: [AppController, AccountController, EventsController],
  providers: [AuditLog, RateLimit, { provide: APP_FILTER, useClass: PatchbayErrorFilter }],
})
export class AppModule {}
