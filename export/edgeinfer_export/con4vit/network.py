"""The configurations: a convolutional stem, then four transformer encoder blocks."""

from __future__ import annotations

import torch
from torch import nn
from torch.nn import functional as F

from edgeinfer.runtime.inputs import ImageInput
from edgeinfer_export.con4vit.light_stem import LightStem
from edgeinfer_export.con4vit.stem import CHANNELS, STRIDE, Stem
from edgeinfer_export.pretrained import IMAGENET_MEAN, IMAGENET_STD

# A 720p JPEG decoded at a quarter of its size is just large enough for this.
DETECTOR_INPUT = ImageInput("image", 176, 320, STRIDE, IMAGENET_MEAN, IMAGENET_STD)
PAPER_INPUT = ImageInput("image", 128, 128)


class EncoderBlock(nn.Module):
    def __init__(self, width: int, heads: int, head_width: int, hidden: int, heard: slice | None = None) -> None:
        """With `heard`, only those tokens give keys and values."""
        super().__init__()
        self.heads, self.head_width, self._heard = heads, head_width, heard
        self.norm = nn.LayerNorm(width)
        self.query, self.key, self.value = (nn.Linear(width, heads * head_width) for _ in range(3))
        self.merge = nn.Linear(heads * head_width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, hidden), nn.ReLU(), nn.Linear(hidden, width)
        )

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        tokens = tokens + (self._folded if self.training and self.heads > 1 else self._attention)(self.norm(tokens))
        return tokens + self.feed_forward(tokens)

    def _folded(self, normed: torch.Tensor) -> torch.Tensor:
        """The same attention in half the time, for heads as wide as the tokens: all of them share keys and values."""
        count, width = normed.shape[1:]
        query, key, value = (part.weight.view(self.heads, -1, width) for part in (self.query, self.key, self.value))
        key = key * self.head_width**-0.5  # its bias is the same for every token, so the softmax removes it
        asking = F.linear(
            normed, (key.mT @ query).flatten(0, 1), (self.query.bias.view(self.heads, 1, -1) @ key).flatten()
        )
        merge = (self.merge.weight.view(width, self.heads, -1).transpose(0, 1) @ value).transpose(0, 1).flatten(1)
        pictures = zip(asking.unbind(), normed.unbind(), strict=True)
        attended = [((one.view(-1, width) @ tokens.T).softmax(-1) @ tokens).view(count, -1) for one, tokens in pictures]
        return torch.stack([one @ merge.T for one in attended]) + self.merge(self.value.bias)

    def _attention(self, normed: torch.Tensor) -> torch.Tensor:
        heard = normed[..., self._heard, :] if self._heard else normed
        query, key, value = self.query(normed), self.key(heard), self.value(heard)
        if self.heads == 1:  # needs no splitting, and so works without a batch axis too
            attended = self._attend(query, key, value)
        else:
            split = (part.reshape(*part.shape[:2], self.heads, -1).transpose(1, 2) for part in (query, key, value))
            pictures = zip(*(part.unbind() for part in split), strict=True)  # one at a time stays in the cache
            attended = torch.stack([self._attend(*picture).transpose(0, 1) for picture in pictures]).flatten(2)
        return self.merge(attended)

    def _attend(self, query: torch.Tensor, key: torch.Tensor, value: torch.Tensor) -> torch.Tensor:
        """Written out, because PyTorch's fused attention is several times slower on a CPU."""
        return (query * self.head_width**-0.5 @ key.transpose(-1, -2)).softmax(-1) @ value


class PaperNetwork(nn.Module):
    """Mawardi et al. (2025). The paper gives no widths; these reach its 6.7 M parameters."""

    def __init__(self) -> None:
        super().__init__()
        widths = ((3, 32), (32, 64), (64, 128))
        self.stem = nn.Sequential(
            *(layer for a, b in widths for layer in (nn.Conv2d(a, b, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)))
        )
        self.blocks = nn.Sequential(*(EncoderBlock(128, 8, 128, 256) for _ in range(4)))
        self.classify = nn.Sequential(nn.Flatten(), nn.Linear(256 * 128, 128), nn.ReLU(), nn.Linear(128, 2))

    def forward(self, image: torch.Tensor) -> torch.Tensor:
        return self.from_features(self.stem(image))

    def from_features(self, features: torch.Tensor) -> torch.Tensor:
        return self.classify(self.blocks(features.flatten(2).transpose(1, 2)))


class PlaceEncoder(nn.Module):
    """From the stem's features to a logit for each place.

    A depthwise convolution stands in for position embeddings, so any picture shape works and no place is special.
    """

    def __init__(self, width: int = 64, head_width: int = 32, hidden: int = 96, thinning: int = 1) -> None:
        """With `thinning`, each block attends to only one place in so many, and the next block to the next."""
        super().__init__()
        self.width = width
        self.embed = nn.Sequential(nn.Dropout2d(0.1), nn.Conv2d(CHANNELS, width, 1))
        self.neighbours = nn.Conv2d(width, width, 3, padding=1, groups=width)
        heard = [slice(block % thinning, None, thinning) if thinning > 1 else None for block in range(4)]
        blocks = [EncoderBlock(width, 1, head_width, hidden, tokens) for tokens in heard]
        for block in blocks:  # start local: attention over the whole view is the easy way to learn the printer by heart
            nn.init.zeros_(block.merge.weight)
        self.blocks = nn.Sequential(*blocks)
        self.score = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 1))

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        grid = self.embed(features)
        grid = grid + self.neighbours(grid.relu())
        # Without a batch axis, each exported linear layer is one Gemm in place of a MatMul and an Add.
        tokens = grid.reshape(self.width, -1).T if torch.onnx.is_in_onnx_export() else grid.flatten(2).transpose(1, 2)
        logits = 2 * self.score(self.blocks(tokens)) - 2
        return logits.reshape(-1, 1, grid.shape[2], grid.shape[3])

    @torch.no_grad()
    def shift(self, logits: float) -> None:
        self.get_parameter("score.1.bias").add_(logits / 2)


class Detector(nn.Module):
    def __init__(self, stem: Stem | LightStem | None = None, encoder: PlaceEncoder | None = None) -> None:
        super().__init__()
        self.stem = Stem() if stem is None else stem
        self.encoder = encoder or PlaceEncoder()

    def forward(self, image: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        features = self.stem(image)
        return self.encoder(features), features


def light_detector() -> Detector:
    return Detector(LightStem(), PlaceEncoder(48, 16, 64, thinning=3))
