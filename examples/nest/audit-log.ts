import { Inject, Injectable, Logger } from '@nestjs/common';
import { TenantPool } from 'mcp-patchbay';

@Injectable()
export class AuditLog {
  constructor(@Inject(TenantPool) pool: TenantPool) {
    const logger = new Logger(AuditLog.name);
    pool.calls$.subscribe(({ tenant, server, toolName, outcome }) =>
      logger.log(JSON.stringify({ tenant, server, toolName, outcome })),
    );
  }
}
