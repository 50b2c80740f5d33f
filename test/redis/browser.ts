import { chromium } from 'playwright-core';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';

/** One Chromium for a file's tests. The returned function gives a test a profile of its own, and a way to open tabs in it. */
export function useBrowser() {
  let browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath: process.env.CHROMIUM ?? '/usr/bin/chromium' });
  });
  afterAll(() => browser?.close());

  return async (origin, options = {}) => {
    const context = await browser.newContext(options);
    const errors = [];
    context.on('weberror', (error) => errors.push(error.error()));
    onTestFinished(async () => {
      await context.close();
      expect(errors).toEqual([]);
    });
    return (user) => openTab(context, origin, user);
  };
}

async function openTab(context, origin, user) {
  const page = await context.newPage();
  const dialogs = [];
  page.on('dialog', (dialog) => (dialogs.push(dialog.message()), dialog.accept()));
  const buttonIn = (place, name) => page.locator(place).getByRole('button', { name, exact: true }).first();
  const click = (place, name) => buttonIn(place, name).click();
  const tab = {
    page,
    dialogs,
    buttonIn,
    click,
    shows: (place, text) => page.locator(place).getByText(text).first().waitFor(),
    hasRows: (list, count) => expect.poll(() => page.locator(`${list} > li`).count(), { timeout: 30_000 }).toBe(count),
    serverIs: (name, state) =>
      page.locator('#servers li', { hasText: name }).getByText(state, { exact: true }).waitFor(),
    clickAndLoad: (place, name) => Promise.all([page.waitForEvent('load'), click(place, name)]),
    async submit(tool, args = {}) {
      await page.locator('#tool').selectOption(tool);
      for (const [name, value] of Object.entries(args))
        await page.locator(`#tool-form [name=${name}]`).fill(String(value));
      await click('#tool-form', 'Call');
    },
    async call(tool, args = {}) {
      await tab.submit(tool, args);
      await tab.shows('#tool-form', /^Sent/);
    },
    async addServer(name, url) {
      if (!(await page.locator('#add-server[open]').count())) await page.getByText('Add a server').click();
      await page.locator('#add-server [name=name]').fill(name);
      await page.locator('#add-server [name=url]').fill(url);
      await click('#add-server', 'Add');
    },
    async say(text) {
      await page.getByLabel('Message', { exact: true }).fill(text);
      await click('#say', 'Send');
    },
  };
  // The first request for a user starts a process, so the page is opened as that user at once.
  await page.goto(`${origin}/style.css`);
  await page.evaluate((name) => sessionStorage.setItem('user', name), user);
  await page.goto(origin);
  await page.locator('#connection').waitFor({ state: 'hidden' });
  return tab;
}
