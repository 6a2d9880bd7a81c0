from deployrt.quantize.quantizer import Quantization as Quantization
from deployrt.quantize.quantizer import quantize_model as quantize_model
