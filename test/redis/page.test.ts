import { chromium } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { startBackend } from './backend.js';

test("the example's page logs in, approves, answers, shows progress and erases, in Chromium", async () => {
  const { proxy, remote, scan } = await startBackend();
  const browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? '/usr/bin/chromium' });
  onTestFinished(() => browser.close());
  const page = await browser.newPage();
  const errors = [];
  page.on('pageerror', (error) => errors.push(error)).on('dialog', (dialog) => dialog.accept());
  const click = (name) => page.getByRole('button', { name, exact: true }).click();
  const shows = (list, text) => page.locator(list).getByText(text).first().waitFor();
  async function call(tool, args) {
    await page.locator('[name=tool]').selectOption(tool);
    await page.locator('[name=args]').fill(JSON.stringify(args));
    await click('Call');
  }

  await page.goto(proxy.origin);
  await page.getByLabel('User').fill('ann@example.com');
  await Promise.all([page.waitForEvent('load'), click('Switch')]);
  await shows('#servers', 'everything: ');
  await page.locator('[name=server]').fill('notes');
  await page.locator('[name=url]').fill(remote.url);
  await click('Add');
  await click('Log in');
  await shows('#servers', 'notes: ready');

  const markup = '<img src=x onerror=alert(1)>';
  await call('notes__echo', { text: markup });
  await shows('#approvals', markup);
  expect(remote.calls()).toEqual([]);
  await click('Always allow');
  await shows('#calls', markup);
  await shows('#standing', 'echo on notes');
  await click('Revoke');
  await page.locator('#standing li').waitFor({ state: 'detached' });
  await call('notes__echo', { text: 'again' });
  await click('Deny');
  await page.locator('#calls progress').waitFor({ state: 'detached' });
  expect([remote.calls().length, await page.locator('img').count()]).toEqual([1, 0]);

  await call('trigger-elicitation-request', {});
  await click('Allow once');
  await page.locator('#questions [name=name]').fill('Typed in the page');
  await click('Send');
  await shows('#calls', 'Typed in the page');

  await call('trigger-long-running-operation', { duration: 3, steps: 6 });
  await click('Allow once');
  await page.locator('#calls progress[value]').waitFor();
  await shows('#calls', 'operation completed');
  expect([errors, await page.getByRole('alert').textContent()]).toEqual([[], '']);

  await Promise.all([page.waitForEvent('load'), click('Erase this user')]);
  expect((await scan()).filter((line) => line.includes('ann@example.com'))).toEqual([]);
}, 180_000);
