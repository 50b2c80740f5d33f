import { type ArgumentsHost, Catch, type ExceptionFilter } from '@nestjs/common';
import type { Response } from 'express';
import { type ErrorCode, PatchbayError } from 'mcp-patchbay';

const STATUSES: Partial<Record<ErrorCode, number>> = {
  INVALID_ARGUMENTS: 400,
  DENIED: 403,
  NOT_FOUND: 404,
  TOOL_NOT_FOUND: 404,
  TIMEOUT: 504,
};

@Catch(PatchbayError)
export class PatchbayErrorFilter implements ExceptionFilter {
  catch(error: PatchbayError, host: ArgumentsHost) {
    const response = host.switchToHttp().getResponse<Response>();
    response.status(STATUSES[error.code] ?? 502).json(error);
  }
}
