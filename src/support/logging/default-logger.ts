import winston, { type Logger } from 'winston';
import { formatEntry, isDebugRequested } from './loggers.js';

/** Logs warnings, or everything with `MCP_DEBUG=1`. All of it goes to stderr, since stdout may carry a protocol. */
export function createDefaultLogger(): Logger {
  return winston.createLogger({
    level: isDebugRequested() ? 'debug' : 'warn',
    format: winston.format.printf(formatEntry),
    transports: [new winston.transports.Console({ stderrLevels: Object.keys(winston.config.npm.levels) })],
  });
}
