"""Fetching a checkpoint from the Hugging Face Hub, into that library's own cache."""

from __future__ import annotations

from pathlib import Path

from deployrt.errors import DownloadError, ModelError
from deployrt.extras import require
from deployrt.formats.detr.config import CONFIG, PROCESSOR, WEIGHTS, read_config
from deployrt.log import logger


def fetch_checkpoint(repository: str) -> Path:
    """The local folder of a repository. Once it is complete, the network is never touched."""
    hub = require("huggingface_hub", None)
    errors = require("huggingface_hub.utils", None)
    wanted = CONFIG
    try:
        # Each is a path, None if it was never fetched, or a mark that the Hub has no such file.
        config, processor, weights = (
            hub.try_to_load_from_cache(repository, name) for name in (CONFIG, PROCESSOR, WEIGHTS)
        )
        if isinstance(config, str) and isinstance(weights, str) and processor is not None:
            return Path(weights).parent
        logger.info("Downloading %s from the Hugging Face Hub", repository)
        # Another kind of model is refused before its weights are fetched.
        read_config(Path(hub.hf_hub_download(repository, CONFIG)))
        wanted = PROCESSOR
        try:
            hub.hf_hub_download(repository, PROCESSOR)
        except errors.LocalEntryNotFoundError:
            raise
        except errors.EntryNotFoundError:
            logger.info("%s has no %s", repository, PROCESSOR)
        wanted = WEIGHTS
        return Path(hub.hf_hub_download(repository, WEIGHTS)).parent
    except ModelError:
        raise
    except Exception as error:  # The classes differ with the release and its HTTP client.
        # This class only says that nothing is cached. Its cause says why the request failed.
        cause = error.__cause__ if isinstance(error, errors.LocalEntryNotFoundError) else None
        reason = str(cause or error).strip().partition("\n")[0].rstrip(".")
        raise DownloadError(
            f"Cannot download {hub.constants.ENDPOINT}/{repository}/resolve/main/{wanted}: "
            f"{reason}. To work without it, put {CONFIG}, {PROCESSOR} and {WEIGHTS} in a local "
            "folder and pass that folder as the model."
        ) from error
