const escapeHtml = (text: string) => text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);

/** The page that a browser gets at the OAuth callback. `reason` may hold the authorization server's own words. */
export const loginFailedPage = (reason: string) => `<!doctype html>
<html lang="en">
  <meta charset="utf-8" />
  <meta name="viewport" content="width=device-width" />
  <link rel="stylesheet" href="/style.css" />
  <title>The login failed</title>
  <section class="notice">
    <h1>The login failed</h1>
    <p class="error">${escapeHtml(reason)}</p>
    <a href="/">Go back, and log in again</a>
  </section>
</html>`;
