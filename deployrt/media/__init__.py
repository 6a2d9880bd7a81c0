"""Finding and decoding images and videos."""
