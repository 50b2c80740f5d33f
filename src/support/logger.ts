import winston, { type Logger } from 'winston';
import type { Secrets } from '../contracts/transport.js';
import { oneLine, printable } from './text/text.js';

/** Warnings, or everything with `MCP_DEBUG=1`. All of it goes to stderr: stdout belongs to protocols and pipes. */
export function createDefaultLogger(): Logger {
  return winston.createLogger({
    level: ['1', 'true'].includes(process.env.MCP_DEBUG ?? '') ? 'debug' : 'warn',
    format: winston.format.printf(({ level, server, message }) => {
      const source = typeof server === 'string' ? ` [${oneLine(server)}]` : '';
      return `patchbay ${level}:${source} ${String(message).replaceAll('\n', '\n  ')}`;
    }),
    transports: [new winston.transports.Console({ stderrLevels: Object.keys(winston.config.npm.levels) })],
  });
}

/** A child logger whose entries name the server, and whose text holds no secret or escape code. */
export function serverLogger(logger: Logger, server: string, secrets: Secrets): Logger {
  const child = logger.child({ server });
  const write = (entry: Record<string, unknown>): boolean => {
    if (!logger.isLevelEnabled(String(entry.level))) return true;
    const clean: Record<string, unknown> = { ...entry, message: entry.message };
    for (const [key, value] of Object.entries(clean)) {
      if (typeof value === 'string') clean[key] = printable(secrets.redact(value));
    }
    return child.write(clean);
  };
  return Object.create(child, { write: { value: write } }) as Logger;
}
