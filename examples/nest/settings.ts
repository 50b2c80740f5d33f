const { env } = process;
const listOf = (text = '') => text.split(',').flatMap((item) => item.trim() || []);
const port = Number(env.PORT ?? 3000);

export const settings = {
  port,
  /** Where browsers reach the replicas, such as a load balancer. */
  publicUrl: env.PUBLIC_URL ?? `http://127.0.0.1:${port}`,
  /** Such as `anthropic:<model id>` or `openai:<model id>`. */
  model: env.MODEL,
  redisUrl: env.REDIS_URL,
  encryptionKeys: listOf(env.ENCRYPTION_KEYS),
  /** Origins that users' servers may have, though their addresses are not public. */
  trustedOrigins: listOf(env.TRUSTED_ORIGINS),
  requestsPerMinute: Number(env.REQUESTS_PER_MINUTE ?? 60),
};
