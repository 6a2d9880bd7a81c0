"""Named models, downloads and the bundled photo."""

from deployrt.lazy import lazy_exports

__getattr__, __dir__, __all__ = lazy_exports(
    __name__,
    {
        ".files": ["download", "download_and_decompress"],
        ".models": ["download_model"],
        ".names": ["get_model_list"],
        ".sample": ["sample_photo"],
    },
)
