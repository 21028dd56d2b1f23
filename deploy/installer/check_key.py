"""usage: check_key.py MANIFEST KEY_FOLDER

Fails unless one of the keys signed the manifest. With any other key, no update would install.
"""

import sys
from pathlib import Path

from protocols.errors import RpcError
from protocols.release import SIGNATURE_SUFFIX
from updater.trust import Keyring

manifest, keys = map(Path, sys.argv[1:])
signature = Path(f"{manifest}{SIGNATURE_SUFFIX}").read_bytes()
try:
    Keyring(keys, allow_dev_keys=True).manifest(manifest.read_bytes(), signature)
except RpcError as error:
    sys.exit(error.message)
