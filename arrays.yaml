# Linear algebra and Fourier transforms.
format: 1
