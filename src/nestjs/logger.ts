import { Writable } from 'node:stream';
import { Logger as NestLogger } from '@nestjs/common';
import winston, { type Logger } from 'winston';
import { createDefaultLogger } from '../support/logging/default-logger.js';
import { oneLine } from '../support/text/text.js';

const NEST_LEVELS: Record<string, 'error' | 'warn' | 'log' | undefined> = { error: 'error', warn: 'warn', info: 'log' };

/** Passes each entry to Nest's logger. Nest shows debug entries by default, so those still need `MCP_DEBUG=1`. */
export function createNestLogger(): Logger {
  const nest = new NestLogger('McpModule');
  const stream = new Writable({
    objectMode: true,
    write({ level, server, message }: { level: string; server?: unknown; message: unknown }, _, done) {
      const source = typeof server === 'string' ? `[${oneLine(server)}] ` : '';
      nest[NEST_LEVELS[level] ?? 'debug'](`${source}${String(message)}`);
      done();
    },
  });
  return winston.createLogger({
    level: createDefaultLogger().isDebugEnabled() ? 'debug' : 'info',
    format: winston.format((entry) => entry)(),
    transports: [new winston.transports.Stream({ stream })],
  });
}
