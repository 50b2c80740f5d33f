"""Logs in to the gateway at the given URL with Python's MCP client, and prints what its tool `echo` answers."""

import asyncio
import sys

import httpx
from mcp import ClientSession
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import OAuthClientMetadata

REDIRECT_URI = "http://127.0.0.1/callback"


class Storage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


class Browser:
    """Follows the issuer's redirects up to the client's own address, which it does not request."""

    async def open(self, url):
        async with httpx.AsyncClient(trust_env=False) as http:
            while not str(url).startswith(REDIRECT_URI):
                url = (await http.get(url)).next_request.url
        self.params = url.params

    async def result(self):
        return self.params["code"], self.params["state"]


async def main(url):
    browser = Browser()
    metadata = OAuthClientMetadata(redirect_uris=[REDIRECT_URI], token_endpoint_auth_method="none")
    auth = OAuthClientProvider(url, metadata, Storage(), browser.open, browser.result)
    async with (
        httpx.AsyncClient(auth=auth, trust_env=False, timeout=60) as http,
        streamable_http_client(url, http_client=http) as (read, write, _),
        ClientSession(read, write) as session,
    ):
        await session.initialize()
        print((await session.call_tool("echo", {})).content[0].text)


asyncio.run(main(sys.argv[1]))
