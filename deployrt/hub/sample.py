"""The photo that lets a first run work with no files of the user's."""

from pathlib import Path

PHOTO_CREDIT = "by Rachel Michetti, CC0"


def sample_photo() -> str:
    """The path of a bundled public-domain photo of a cup and a spoon on a table."""
    return str(Path(__file__).parent / "photo" / "coffee.jpg")
