import winston, { type Logger } from 'winston';
import { type ClientManagerOptions, EmbeddingSearch } from '../../index.js';
import { textOrNothing } from '../../support/json/json.js';
import { createDefaultLogger } from '../../support/logging/default-logger.js';
import { asUsageError, type CommonOptions, UsageError } from '../terminal/invocation.js';
import type { LogEntry } from './command-session.js';

/** No confirmation is asked: the user has typed the call, or the host in front of `serve` confirms it. */
export const COMMAND_DEFAULTS = {
  confirmation: 'allow',
  oauth: { interactive: false },
} as const satisfies ClientManagerOptions;

export function embeddingSearchOf(
  { embeddings: url, embeddingModel: model }: Pick<CommonOptions, 'embeddings' | 'embeddingModel'>,
  { background = false, apiKey = process.env.PATCHBAY_EMBEDDINGS_API_KEY } = {},
): EmbeddingSearch | undefined {
  if (url === undefined && model === undefined) return undefined;
  if (!url || !model) throw new UsageError('--embeddings <url> and --embedding-model <name> go together.');
  try {
    return new EmbeddingSearch({ url, model, background, apiKey });
  } catch (error) {
    return asUsageError(error);
  }
}

export function loggerTo(receive: (entry: LogEntry) => void): Logger {
  const log = ({ level, message, server, topic }: winston.Logform.TransformableInfo, next: () => void): void => {
    receive({ level, message: String(message), server: textOrNothing(server), topic });
    next();
  };
  return createDefaultLogger().clear().add(new winston.transports.Console({ log }));
}
