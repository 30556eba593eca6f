"""Where the models that come with pathlung are."""

import hashlib
import os
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from pathlung.errors import PathlungError

if TYPE_CHECKING:
    from pathlung.compute.networks import Network

# A folder whose files stand in for the shipped ones of the same name.
OVERRIDE = "PATHLUNG_MODELS"
NETWORKS = ("posture", "fields", "findings", "lobes", "fissures")


def model_file(name: str) -> Path:
    if own := os.environ.get(OVERRIDE):
        if not os.path.isdir(own):
            raise PathlungError(f"{OVERRIDE} is '{own}', which is no folder")
        if Path(own, name).exists():
            return Path(own, name)
    package = Path(__file__).parent.parent
    # A wheel has the models inside the package; a checkout has them beside it.
    return (package if (package / "models").is_dir() else package.parent) / "models" / name


@cache
def _load(path: Path) -> "Network":
    from pathlung.compute.networks import Network
    from pathlung.compute.onnx_file import check_seal

    try:
        check_seal(content := path.read_bytes())
    except (OSError, ValueError) as error:
        raise PathlungError(f"{path}: missing or damaged ({error})") from error
    return Network(content)


def network(name: str) -> "Network":
    return _load(model_file(f"{name}.onnx"))


def networks_digest() -> str:
    """Changes when any of the networks does."""
    seals = b"".join(network(name).content[-64:] for name in NETWORKS)
    return hashlib.sha256(seals).hexdigest()[:12]
