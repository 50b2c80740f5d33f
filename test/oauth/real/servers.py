"""MCP servers with a real OAuth implementation: `servers.py sdk|fastmcp|proxy`.

Each prints its origin, serves one tool at /mcp, and ends with its stdin. A POST to /control/<action> does what time or a
restart would do.
"""

import asyncio
import os
import secrets
import socket
import sys
import threading
import time

os.environ.update(FASTMCP_CHECK_FOR_UPDATES="off", FASTMCP_SHOW_SERVER_BANNER="false", OTEL_SDK_DISABLED="true")
os.environ.update(FASTMCP_LOG_LEVEL="CRITICAL")

import uvicorn
from mcp.server.auth.provider import AccessToken, AuthorizationCode, RefreshToken, construct_redirect_uri
from mcp.server.auth.settings import AuthSettings, ClientRegistrationOptions, RevocationOptions
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from starlette.responses import Response

HOUR = 3600
REGISTRATION = ClientRegistrationOptions(enabled=True, valid_scopes=["tools"], default_scopes=["tools"])
REVOCATION = RevocationOptions(enabled=True)


class Storage:
    """The part that the SDK leaves to a server's author. The SDK's own handlers check every request."""

    def __init__(self):
        self.clients, self.codes, self.access_tokens, self.refresh_tokens = {}, {}, {}, {}

    async def get_client(self, client_id):
        return self.clients.get(client_id)

    async def register_client(self, client_info):
        self.clients[client_info.client_id] = client_info

    async def authorize(self, client, params):
        code = secrets.token_hex()
        terms = params.model_dump(exclude={"state"})
        self.codes[code] = AuthorizationCode(code=code, client_id=client.client_id, expires_at=time.time() + HOUR, **terms)
        return construct_redirect_uri(str(params.redirect_uri), code=code, state=params.state)

    async def load_authorization_code(self, client, code):
        return self.codes.pop(code, None)

    async def load_access_token(self, token):
        return self.access_tokens.get(token)

    async def load_refresh_token(self, client, token):
        return self.refresh_tokens.get(token)

    async def exchange_authorization_code(self, client, code):
        return self.issue(client, code.scopes)

    async def exchange_refresh_token(self, client, token, scopes):
        await self.revoke_token(token)
        return self.issue(client, scopes)

    async def revoke_token(self, token):
        pair = token.token.split("-")[1]
        self.access_tokens.pop(f"access-{pair}", None)
        self.refresh_tokens.pop(f"refresh-{pair}", None)

    def issue(self, client, scopes):
        pair = secrets.token_hex()
        access, refresh = f"access-{pair}", f"refresh-{pair}"
        terms = {"client_id": client.client_id, "scopes": scopes, "expires_at": int(time.time()) + HOUR}
        self.access_tokens[access] = AccessToken(token=access, **terms)
        self.refresh_tokens[refresh] = RefreshToken(token=refresh, **terms)
        return OAuthToken(access_token=access, refresh_token=refresh, expires_in=HOUR, scope=" ".join(scopes))


def expire(tokens):
    for token in tokens.values():
        token.expires_at = 1


def controls_of(provider):
    async def control(action, request):
        if action == "add-client":
            await provider.register_client(OAuthClientInformationFull(**await request.json()))
        elif action == "expire-access":
            expire(provider.access_tokens)
        elif action == "drop-access":
            provider.access_tokens.clear()
        elif action == "expire-refresh":
            expire(provider.refresh_tokens)
        elif action == "forget-clients":
            provider.clients.clear()
        elif action == "expire-secrets":
            for client in provider.clients.values():
                client.client_secret_expires_at = 1
        else:
            raise ValueError(action)

    return control


def sdk(origin):
    from mcp.server.fastmcp import FastMCP

    storage = Storage()
    auth = AuthSettings(
        issuer_url=origin,
        resource_server_url=f"{origin}/mcp",
        required_scopes=["tools"],
        client_registration_options=REGISTRATION,
        revocation_options=REVOCATION,
    )
    server = FastMCP("sdk", auth=auth, auth_server_provider=storage, log_level="CRITICAL")
    return server, server.streamable_http_app, controls_of(storage)


def fastmcp(origin):
    from fastmcp import FastMCP
    from fastmcp.server.auth.providers.in_memory import InMemoryOAuthProvider

    provider = InMemoryOAuthProvider(
        base_url=origin, required_scopes=["tools"], client_registration_options=REGISTRATION, revocation_options=REVOCATION
    )
    server = FastMCP("memory", auth=provider)
    return server, server.http_app, controls_of(provider)


def proxy(origin, upstream):
    from fastmcp import FastMCP
    from fastmcp.server.auth.oidc_proxy import OIDCProxy
    from fastmcp.server.auth.providers.introspection import IntrospectionTokenVerifier
    from key_value.aio.stores.memory import MemoryStore

    store = MemoryStore()
    verifier = IntrospectionTokenVerifier(
        introspection_url=f"{upstream}/token/introspection",
        client_id="proxy",
        client_secret="proxy-secret",
        required_scopes=["tools"],
    )
    provider = OIDCProxy(
        config_url=f"{upstream}/.well-known/openid-configuration",
        client_id="proxy",
        client_secret="proxy-secret",
        base_url=origin,
        token_verifier=verifier,
        client_storage=store,
        jwt_signing_key=secrets.token_bytes(32),
    )

    async def control(action, request):
        if action != "forget-clients":
            raise ValueError(action)
        collection = "mcp-oauth-proxy-clients"
        await store.delete_many(await store.keys(collection=collection), collection=collection)

    server = FastMCP("proxy", auth=provider)
    return server, server.http_app, control


def main(kind):
    listener = socket.create_server(("127.0.0.1", 0))
    origin = f"http://127.0.0.1:{listener.getsockname()[1]}"
    print(origin, flush=True)
    # The proxy is told its upstream issuer only now, since that issuer needs this origin for the proxy's client.
    arguments = [sys.stdin.readline().strip()] if kind == "proxy" else []
    threading.Thread(target=lambda: (sys.stdin.read(), os._exit(0)), daemon=True).start()
    server, make_app, control = {"sdk": sdk, "fastmcp": fastmcp, "proxy": proxy}[kind](origin, *arguments)

    @server.tool()
    def echo(text: str) -> str:
        return text

    @server.custom_route("/control/{action}", methods=["POST"])
    async def handle(request):
        await control(request.path_params["action"], request)
        return Response()

    print("ready", flush=True)
    asyncio.run(uvicorn.Server(uvicorn.Config(make_app(), log_level="error")).serve([listener]))


main(sys.argv[1])
