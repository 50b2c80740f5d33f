import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { OAuthError, parseErrorResponse } from '@modelcontextprotocol/client';
import { isRecord, jsonOrNothing, PatchbayError } from '../../../src/plugin/index.js';
import type { AccountRecords } from '../tokens/account-records.js';
import { DEVICE_CODE, keepClient, withClient } from './clients.js';
import { isOutage } from '../http/failures.js';
import type { Grant, GrantRequest } from '../formats.js';
import { urlOf } from '../discovery/metadata.js';
import { checkLoginPage } from '../http/oauth-fetch.js';
import { showLoginPage, waitForUser } from './user-prompt.js';
import { formOf, postAsClient, requestTokens, resourceParameter } from '../tokens/token-endpoint.js';

/** RFC 8628's default interval, and what it adds for each `slow_down`. */
const INTERVAL_STEP_MS = 5000;
const MIN_INTERVAL_MS = 100;
const MAX_INTERVAL_MS = 60_000;

interface DeviceAuthorization {
  readonly url: URL;
  readonly userCode: string;
  readonly deviceCode: string;
  readonly intervalMs: number;
  readonly expiresAt: number;
}

/** The device flow (RFC 8628): the user enters a code on another device, while this one polls for the tokens. */
export async function logInByDevice(records: AccountRecords, asked: GrantRequest, signal: AbortSignal): Promise<Grant> {
  const { setup } = records;
  const endpoint = asked.authority.metadata?.device_authorization_endpoint;
  if (!endpoint) {
    const problem = `The authorization server ${asked.authority.issuer} does not offer the device flow.`;
    throw new PatchbayError('AUTH_REQUIRED', `${problem} Remove "oauth.grant" to log in with a browser.`);
  }
  const request = await withClient(records, asked);
  const resource = resourceParameter(setup, asked.authority);
  const form = formOf({ ...setup.oauth.authorizationParams, scope: request.scope, resource });
  const { text, authMethod } = await postAsClient(setup, request, { endpoint, form, signal: setup.context.signal });
  const device = await parseAuthorization(text);
  setup.context.secrets.add(device.deviceCode);
  await checkLoginPage(device.url, setup, asked.authority);
  await keepClient(records, request);
  const show = setup.options.openUrl ?? setup.options.authorize ?? showLoginPage;
  const page = { url: device.url.href, userCode: device.userCode, state: randomUUID() };
  const fields = { grant_type: DEVICE_CODE, device_code: device.deviceCode };
  const redeem = (): Promise<Grant> => records.saveLogin(requestTokens(setup, { ...request, authMethod }, fields));
  return waitForUser(setup, page, signal, async (login) => {
    const shown = Promise.resolve(show(login));
    const polled = poll(device, redeem, login.signal);
    // This flow has no callback, so an `authorize` hook that waits for one must not block the login.
    return Promise.race([polled, shown.then(() => polled)]);
  });
}

async function parseAuthorization(text: string): Promise<DeviceAuthorization> {
  const parsed = jsonOrNothing(text);
  const answer = isRecord(parsed) ? parsed : {};
  if (answer.error) throw await parseErrorResponse(text);
  const { device_code: deviceCode, user_code: userCode } = answer;
  // Google names it `verification_url`.
  const page = urlOf(answer.verification_uri_complete ?? answer.verification_uri ?? answer.verification_url);
  if (typeof deviceCode !== 'string' || typeof userCode !== 'string' || !page) {
    throw new Error("The authorization server's answer has no valid device_code, user_code or verification_uri.");
  }
  const intervalMs = Number(answer.interval) * 1000;
  return {
    url: new URL(page),
    userCode,
    deviceCode,
    intervalMs: intervalMs >= 0 ? Math.max(intervalMs, MIN_INTERVAL_MS) : INTERVAL_STEP_MS,
    expiresAt: performance.now() + (Number(answer.expires_in) || Infinity) * 1000,
  };
}

async function poll(device: DeviceAuthorization, redeem: () => Promise<Grant>, signal: AbortSignal): Promise<Grant> {
  for (let { intervalMs } = device; performance.now() < device.expiresAt; ) {
    await sleep(Math.min(intervalMs, MAX_INTERVAL_MS), undefined, { signal });
    try {
      return await redeem();
    } catch (error) {
      const code = error instanceof OAuthError ? error.code : undefined;
      if (code === 'slow_down') intervalMs += INTERVAL_STEP_MS;
      else if (isOutage(error)) intervalMs *= 2;
      else if (code !== 'authorization_pending') throw error;
    }
  }
  throw new Error('The code expired before anybody entered it.');
}
