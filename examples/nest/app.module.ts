import { Module } from '@nestjs/common';
import { APP_FILTER } from '@nestjs/core';
import { TerminusModule } from '@nestjs/terminus';
import { confirmationRules, WebApprovals } from 'mcp-patchbay';
import { McpModule } from 'mcp-patchbay/nestjs';
import { officialServer } from '../helpers.js';
import { AppController } from './app.controller.js';
import { AuditLog } from './audit-log.js';
import { PatchbayErrorFilter } from './patchbay-error.filter.js';

@Module({ providers: [{ provide: WebApprovals, useFactory: () => new WebApprovals() }], exports: [WebApprovals] })
class ApprovalsModule {}

@Module({
  imports: [
    ApprovalsModule,
    TerminusModule,
    McpModule.forRootAsync({
      imports: [ApprovalsModule],
      inject: [WebApprovals],
      useFactory: (approvals: WebApprovals) => ({
        servers: { everything: { script: officialServer('everything') } },
        confirmation: [confirmationRules([{ action: 'allow', tool: 'echo' }]), approvals],
      }),
    }),
  ],
  controllers: [AppController],
  providers: [AuditLog, { provide: APP_FILTER, useClass: PatchbayErrorFilter }],
})
export class AppModule {}
