import { type ArgumentsHost, Catch, type ExceptionFilter } from '@nestjs/common';
import type { Response } from 'express';
import { type ErrorCode, PatchbayError } from 'mcp-patchbay';
import { RateLimiterRes } from 'rate-limiter-flexible';

const STATUSES: Partial<Record<ErrorCode, number>> = {
  APPROVAL_REQUIRED: 202,
  INVALID_ARGUMENTS: 400,
  AUTH_REQUIRED: 401,
  DENIED: 403,
  NOT_FOUND: 404,
  TOOL_NOT_FOUND: 404,
  OVER_BUDGET: 429,
  CLOSED: 503,
  TIMEOUT: 504,
};

@Catch(PatchbayError)
export class PatchbayErrorFilter implements ExceptionFilter {
  catch(error: PatchbayError, host: ArgumentsHost) {
    const status = error.cause instanceof RateLimiterRes ? 429 : (STATUSES[error.code] ?? 502);
    host.switchToHttp().getResponse<Response>().status(status).json(error);
  }
}
