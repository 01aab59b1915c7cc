"""A frozen dense layer in 8-bit integers, forward and backward.

On an x86 processor without bf16 it trains a third faster, and the adapters adapt to the quantization of inference.
"""

import torch
from torch import Tensor, nn

WEIGHT_LEVELS = 63  # 7 bits, as in inference


class Int8Matrix:
    def __init__(self, weight: Tensor) -> None:
        self.scales = weight.abs().amax(1) / WEIGHT_LEVELS
        self.zero_points = torch.zeros(len(weight), dtype=torch.long)
        levels = (weight / self.scales[:, None]).round().to(torch.int8).contiguous()
        self.packed = torch.ops.onednn.qlinear_prepack(levels, None)

    def multiply_rows(self, rows: Tensor) -> Tensor:
        """Return `rows @ weight.T`. Each row has its own scale, since gradient magnitudes vary between patches."""
        row_scales = torch.maximum(rows.amax(1, keepdim=True), -rows.amin(1, keepdim=True)).clamp(min=1e-20) / 127
        levels = (rows * (1 / row_scales)).add_(128.5).to(torch.uint8)
        product = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 128, self.packed, self.scales, self.zero_points, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return product.mul_(row_scales)


class Int8LinearFunction(torch.autograd.Function):
    @staticmethod
    def forward(context, rows: Tensor, layer: Int8Dense) -> Tensor:
        context.layer = layer
        return layer.matrix.multiply_rows(rows).add_(layer.bias)

    @staticmethod
    def backward(context, gradient: Tensor) -> tuple[Tensor, None]:
        return context.layer.transposed.multiply_rows(gradient.contiguous()), None


class Int8Dense(nn.Module):
    def __init__(self, dense: nn.Linear) -> None:
        super().__init__()
        self.matrix, self.transposed = Int8Matrix(dense.weight.data), Int8Matrix(dense.weight.data.T)
        self.bias = dense.bias.data

    def forward(self, rows: Tensor) -> Tensor:
        return Int8LinearFunction.apply(rows, self)
