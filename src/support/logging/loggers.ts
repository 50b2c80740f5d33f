import type { Logger } from 'winston';
import type { Secrets } from '../../contracts/context.js';
import { oneLine, printable } from '../text/text.js';

/** The subset of a winston `Logger` that `pluginLogger` returns. */
export interface PluginLogger {
  debug(message: string): void;
  warn(message: string): void;
  isDebugEnabled(): boolean;
}

export const isDebugRequested = (): boolean => ['1', 'true'].includes(process.env.MCP_DEBUG ?? '');

export function formatEntry({ level, server, message }: { level: string; server?: unknown; message: unknown }): string {
  const source = typeof server === 'string' ? ` [${oneLine(server)}]` : '';
  return `patchbay ${level}:${source} ${String(message).replaceAll('\n', '\n  ')}`;
}

/** A child logger whose entries name the server, and whose text holds no secret or escape code. */
export function serverLogger(logger: Logger, server: string | undefined, secrets: Secrets | undefined): Logger {
  const child = logger.child({ server });
  const write = (entry: Record<string, unknown>): boolean => {
    if (!logger.isLevelEnabled(String(entry.level))) return true;
    const clean: Record<string, unknown> = { ...entry, message: entry.message };
    for (const [key, value] of Object.entries(clean)) {
      if (typeof value === 'string') clean[key] = printable(secrets?.redact(value) ?? value);
    }
    return child.write(clean);
  };
  return Object.create(child, { write: { value: write } }) as Logger;
}

/**
 * A logger for an object that is created outside any manager, and so has no context. Its entries name `server`, and
 * hold no secret or escape code. Without `logger` they go to stderr, like those of a manager's default logger.
 */
export function pluginLogger(options: { logger?: Logger; server?: string; secrets?: Secrets } = {}): PluginLogger {
  const { logger, server, secrets } = options;
  if (logger) return serverLogger(logger, server, secrets);
  const isDebug = isDebugRequested();
  const write = (level: string, text: string): void =>
    void process.stderr.write(`${formatEntry({ level, server, message: printable(secrets?.redact(text) ?? text) })}\n`);
  return {
    debug: (message) => isDebug && write('debug', message),
    warn: (message) => write('warn', message),
    isDebugEnabled: () => isDebug,
  };
}
