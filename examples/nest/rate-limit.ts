import { Injectable, type OnApplicationShutdown } from '@nestjs/common';
import { type InterceptedRequest, PatchbayError, type Result } from 'mcp-patchbay';
import { McpInterceptor, type McpInterceptorProvider } from 'mcp-patchbay/nestjs';
import { RateLimiterMemory, RateLimiterRedis, RateLimiterRes } from 'rate-limiter-flexible';
import { createClient } from 'redis';
import { settings } from './settings.js';

/** Limits each user's requests to servers. An interceptor runs after approval, so a denied call costs nothing. */
@Injectable()
@McpInterceptor()
export class RateLimit implements McpInterceptorProvider, OnApplicationShutdown {
  private readonly redis = settings.redisUrl ? createClient({ url: settings.redisUrl }) : undefined;
  private readonly limiter: RateLimiterMemory | RateLimiterRedis;

  constructor() {
    const limit = { points: settings.requestsPerMinute, duration: 60 };
    const memory = new RateLimiterMemory(limit);
    // The client reconnects by itself, and meanwhile each replica counts alone.
    this.redis
      ?.on('error', () => {})
      .connect()
      .catch(() => {});
    const shared = { storeClient: this.redis, useRedisPackage: true, rejectIfRedisNotReady: true };
    this.limiter = this.redis ? new RateLimiterRedis({ ...limit, ...shared, insuranceLimiter: memory }) : memory;
  }

  async intercept({ tenant = '' }: InterceptedRequest, next: () => Promise<Result>) {
    await this.count(tenant);
    return next();
  }

  async count(user: string) {
    await this.limiter.consume(user).catch((cause: unknown) => {
      if (!(cause instanceof RateLimiterRes)) throw cause;
      const message = `Too many requests. Try again in ${Math.ceil(cause.msBeforeNext / 1000)} s.`;
      throw new PatchbayError('DENIED', message, { cause });
    });
  }

  forget(user: string) {
    return this.limiter.delete(user);
  }

  onApplicationShutdown() {
    this.redis?.destroy();
  }
}
