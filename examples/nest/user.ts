import { createParamDecorator, ForbiddenException } from '@nestjs/common';
import type { Request } from 'express';

/**
 * Stands in for your authentication. It believes the header `x-user`, which lets each tab be another user, and else the
 * cookie `user`, which is all that an OAuth callback has. Every route takes its tenant from here alone.
 */
export const User = createParamDecorator((_: unknown, context) => {
  const { method, headers } = context.switchToHttp().getRequest<Request>();
  const isFromElsewhere = (headers['sec-fetch-site'] ?? 'same-origin') !== 'same-origin';
  if (method !== 'GET' && isFromElsewhere) throw new ForbiddenException('Another site cannot act for the user.');
  const user = String(headers['x-user'] ?? /(?:^|; )user=([^;]+)/.exec(headers.cookie ?? '')?.[1] ?? 'demo');
  if (!/^[\w.@-]+$/.test(user)) throw new ForbiddenException('That is not a user name.');
  return user;
});
