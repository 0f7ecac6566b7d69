"""A user's first lines, for an environment that holds only the wheel and NumPy: first_lines.py RAW RESULT.dng"""

import sys

import numpy as np

import rawburn

rawburn.denoise_file(sys.argv[1], sys.argv[2], backend="cpu")
denoiser = rawburn.Denoiser(model="standard", backend="auto")
mosaic = np.random.default_rng(0).normal(4096, 300, (60, 80)).astype(np.uint16)
rgb = denoiser.denoise(mosaic, pattern="RGGB", black=1024, white=16383)
assert rgb.shape == (60, 80, 3) and abs(rgb.mean() - 0.2) < 0.005 and rgb.std() < 0.005, (rgb.mean(), rgb.std())
assert denoiser.infer(np.zeros((1, 4, 16, 32), np.float32)).shape == (1, 3, 32, 64)
print(f"rawburn {rawburn.__version__} from {rawburn.__file__} runs on {denoiser.info.device}")
