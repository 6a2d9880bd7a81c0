"""The runner that a bundle carries to a Jetson. It needs Python 3.6, NumPy 1.13 and OpenCV 4.1."""
