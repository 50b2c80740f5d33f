import { createParamDecorator, ForbiddenException } from '@nestjs/common';
import type { Request } from 'express';

/** Stands in for your authentication: it believes the cookie `user`. Every route takes its tenant from here alone. */
export const User = createParamDecorator((_: unknown, context) => {
  const { method, headers } = context.switchToHttp().getRequest<Request>();
  const isFromElsewhere = (headers['sec-fetch-site'] ?? 'same-origin') !== 'same-origin';
  if (method !== 'GET' && isFromElsewhere) throw new ForbiddenException('Another site cannot act for the user.');
  return /(?:^|; )user=([\w.@-]+)/.exec(headers.cookie ?? '')?.[1] ?? 'demo';
});
