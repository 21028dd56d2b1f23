"""Creates and revokes the access tokens that network peers present."""

import itertools
import secrets

from actors.config.store import ConfigStore
from protocols.config_store_format import StoredConfig
from protocols.consent import MAX_TOKENS, HashedToken, NewToken, TokenKind, digest
from protocols.errors import Code, RpcError

_SECRET_BYTES = 24


def create(store: ConfigStore, kind: TokenKind, name: str | None, now_unix: int) -> NewToken:
    secret = secrets.token_hex(_SECRET_BYTES)

    def add(stored: StoredConfig) -> StoredConfig:
        taken = {token.name for token in stored.tokens}
        if name in taken:
            message = f"there is already a token named {name!r}: revoke it, or choose another name"
            raise RpcError(Code.INVALID_PARAMS, message)
        if len(taken) >= MAX_TOKENS:
            message = f"there are already {MAX_TOKENS} tokens: revoke one first"
            raise RpcError(Code.PREFLIGHT_FAILED, message)
        numbered = (f"{kind}-{n}" for n in itertools.count(1))
        chosen = name or next(each for each in numbered if each not in taken)
        token = HashedToken(name=chosen, kind=kind, created_at=now_unix, sha256=digest(secret))
        return stored.model_copy(update={"tokens": (*stored.tokens, token)})

    token = store.update(add).tokens[-1]
    return NewToken(name=token.name, kind=kind, created_at=now_unix, token=secret)


def revoke(store: ConfigStore, name: str) -> bool:
    """False if there was no such token."""
    found = False

    def remove(stored: StoredConfig) -> StoredConfig:
        nonlocal found
        kept = tuple(token for token in stored.tokens if token.name != name)
        found = kept != stored.tokens
        return stored.model_copy(update={"tokens": kept})

    store.update(remove)
    return found
