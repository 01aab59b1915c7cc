"""Train the starter's adapters and head: python scripts/starter/train.py DATA WORK

It resumes from the checkpoint in WORK, and writes each stage's averaged weights there.
"""

import argparse
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from augmentation import augment_image, paste_tool
from dataset import TOOLS, LabelledImage, load_images
from int8_dense import Int8Dense
from safetensors.torch import save_file
from torch import Tensor

from napari_zibnet.model.adapters import LowRankAdapter, attach_adapters
from napari_zibnet.model.architectures import DEFAULT_ARCHITECTURE
from napari_zibnet.model.backbone import Backbone
from napari_zibnet.model.head import compute_patch_logits, initialize_weights
from napari_zibnet.model.networks import load_network
from napari_zibnet.tracks.imbalance import find_unique_rows
from napari_zibnet.tracks.spans import PRESENT, UNREVIEWED
from napari_zibnet.tracks.stratification import append_no_tool_column
from napari_zibnet.training.head import TrainableHead

HELD_OUT_VIDEOS = ("whole41", "frames08", "frames10")
ADAPTER_RANK, BATCH_SIZE, MICRO_BATCH_SIZE = 24, 16, 4
ADAPTER_LEARNING_RATE, HEAD_LEARNING_RATE, RAMP_UP_STEPS = 1.3e-3, 5e-4, 60
WARM_UP_IMAGE_COUNT, WARM_UP_STEPS = 1200, 400
LABEL_SMOOTHING, BOX_LOSS_WEIGHT, PASTE_PROBABILITY, EMA_DECAY = 0.02, 0.5, 0.2, 0.992


@dataclass(frozen=True)
class Stage:
    name: str
    step_count: int
    size: tuple[int, int]
    rates: tuple[float, float]  # initial and final learning rate, as fractions of the peak
    holds_out: bool


# Small images cost half as much, and suffice early in training.
STAGES = (
    Stage("small", 1300, (160, 224), (1, 0.75), True),
    Stage("held-out", 600, DEFAULT_ARCHITECTURE.input_size, (0.75, 0.4), True),
    Stage("final", 700, DEFAULT_ARCHITECTURE.input_size, (0.5, 0.02), False),
)


def build_targets(images: list[LabelledImage]) -> np.ndarray:
    """Return one row per image, with columns for the tools, No Tool and OutOfBody."""
    tools = append_no_tool_column(np.array([image.tools for image in images]))
    return np.column_stack([tools, [image.out_of_body for image in images]])


class Trainer:
    def __init__(self, images: list[LabelledImage]) -> None:
        self.images = images
        self.is_held_out = np.isin([image.source for image in images], HELD_OUT_VIDEOS)
        label_sets = find_unique_rows(build_targets(images))[1]
        self.rarity_weights = np.maximum(np.bincount(label_sets)[label_sets], 40) ** -0.3
        self.last_loss = np.ones(len(images))
        # Graspers and hooks are frequent enough without pasting.
        self.donors = [
            image for image in images if image.boxes and TOOLS[image.boxes[-1][0]] not in ("Grasper", "Hook")
        ]
        torch.manual_seed(0)
        self.network = load_network(Backbone())
        self.adapters = attach_adapters(self.network, DEFAULT_ARCHITECTURE.adapter_layers, ADAPTER_RANK)
        for layer in self.network.modules():
            if isinstance(layer, LowRankAdapter):
                layer.frozen = Int8Dense(layer.frozen)
        placeholder = np.zeros((1, 1, DEFAULT_ARCHITECTURE.channels))
        self.head = TrainableHead(initialize_weights(placeholder, len(TOOLS) + 2, np.random.default_rng(0)))
        self.weights = {f"trunk.{name}": weight for name, weight in self.adapters.items()}
        self.weights |= {f"head.{name}": weight for name, weight in self.head.weights.items()}
        self.averaged = {name: weight.detach().clone() for name, weight in self.weights.items()}
        groups = [{"params": list(self.adapters.values())}, {"params": self.head.parameters}]
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.99), weight_decay=0.05, fused=True)

    def sample_rows(self, stage: Stage, count: int, rng: np.random.Generator) -> np.ndarray:
        """Oversample rare label sets and images with a high loss. The loss is capped, since some are mislabelled."""
        weights = self.rarity_weights * (0.25 + self.last_loss.clip(max=0.75)) * ~(self.is_held_out & stage.holds_out)
        return rng.choice(len(weights), count, replace=False, p=weights / weights.sum())

    def compute_batch(self, rows: np.ndarray, stage: Stage, rng: np.random.Generator) -> tuple[Tensor, Tensor, Tensor]:
        """Return the features, the targets, and the mask of patches outside the boxes."""
        batch = [self.images[row] for row in rows]
        batch = [paste_tool(image, self.donors, rng) if rng.random() < PASTE_PROBABILITY else image for image in batch]
        augmented = [augment_image(image, stage.size, rng) for image in batch]
        pixels, is_outside_box = (torch.from_numpy(np.stack(arrays)) for arrays in zip(*augmented, strict=True))
        return self.network(pixels), torch.from_numpy(build_targets(batch)), is_outside_box

    def compute_loss(self, features: Tensor, targets: Tensor, is_outside_box: Tensor) -> tuple[Tensor, Tensor]:
        """Return the loss, and each image's maximum absolute error."""
        patches, is_reviewed = self.head.standardize_with_dropout(features), targets != UNREVIEWED
        logits = self.head.compute_logits(patches)
        soft_targets = targets.float().clamp(LABEL_SMOOTHING, 1 - LABEL_SMOOTHING).expand_as(logits)
        cell_losses = torch.nn.functional.binary_cross_entropy_with_logits(logits, soft_targets, reduction="none")
        patch_logits = compute_patch_logits(self.head.weights, patches, torch)[..., : len(TOOLS)]
        box_loss = (torch.nn.functional.softplus(patch_logits) * is_outside_box).mean()
        errors = (logits.detach().mean(0).sigmoid() - (targets == PRESENT).float()).abs() * is_reviewed
        return (cell_losses.mean(0) * is_reviewed).mean() + BOX_LOSS_WEIGHT * box_loss, errors.amax(1)

    def warm_up_head(self) -> None:
        """Train the head alone: a random head's gradients would degrade the backbone."""
        rng = np.random.default_rng(0)
        rows = self.sample_rows(STAGES[0], WARM_UP_IMAGE_COUNT, rng)
        with torch.no_grad():
            batches = [
                self.compute_batch(batch_rows, STAGES[0], rng) for batch_rows in rows.reshape(-1, MICRO_BATCH_SIZE)
            ]
            features, targets, is_outside_box = map(torch.cat, zip(*batches, strict=True))
            for name, value in initialize_weights(features.numpy(), targets.shape[1], rng).items():
                self.head.weights[name].copy_(torch.from_numpy(value))
        optimizer = torch.optim.AdamW(self.head.parameters, weight_decay=0.05)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, WARM_UP_STEPS, pct_start=0.1)
        for _ in range(WARM_UP_STEPS):
            batch_rows = rng.choice(len(rows), 32, replace=False)
            self.compute_loss(features[batch_rows], targets[batch_rows], is_outside_box[batch_rows])[0].backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
        self.averaged = {name: weight.detach().clone() for name, weight in self.weights.items()}

    def run_step(self, step: int, stage: Stage, rate: float) -> float:
        rng, total_loss = np.random.default_rng([1, step]), 0.0
        torch.manual_seed(step)
        # A micro-batch fits in the CPU cache.
        for rows in self.sample_rows(stage, BATCH_SIZE, rng).reshape(-1, MICRO_BATCH_SIZE):
            loss, errors = self.compute_loss(*self.compute_batch(rows, stage, rng))
            (loss * MICRO_BATCH_SIZE / BATCH_SIZE).backward()
            self.last_loss[rows] = 0.3 * self.last_loss[rows] + 0.7 * errors.numpy()
            total_loss += loss.item() * MICRO_BATCH_SIZE / BATCH_SIZE
        for group, peak in zip(self.optimizer.param_groups, (ADAPTER_LEARNING_RATE, HEAD_LEARNING_RATE), strict=True):
            group["lr"] = peak * rate * min((step + 1) / RAMP_UP_STEPS, 1)
        torch.nn.utils.clip_grad_norm_([*self.adapters.values(), *self.head.parameters], 1)
        self.optimizer.step()
        self.optimizer.zero_grad()
        for name, weight in self.weights.items():
            self.averaged[name].lerp_(weight.detach(), 1 - EMA_DECAY)
        return total_loss

    def save_checkpoint(self, file: Path, steps_done: int) -> None:
        state = (steps_done, self.weights, self.averaged, self.optimizer.state_dict(), torch.tensor(self.last_loss))
        torch.save(state, file.with_suffix(".partial"))
        file.with_suffix(".partial").replace(file)

    def load_checkpoint(self, file: Path) -> int:
        steps_done, weights, self.averaged, optimizer, last_loss = torch.load(file, weights_only=True)
        for name, weight in self.weights.items():
            weight.data.copy_(weights[name])
        self.optimizer.load_state_dict(optimizer)
        self.last_loss = last_loss.numpy()
        return steps_done


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    arguments = parser.parse_args()
    arguments.work.mkdir(parents=True, exist_ok=True)
    trainer, checkpoint = Trainer(load_images(arguments.data)), arguments.work / "checkpoint.pt"
    if not checkpoint.exists():
        trainer.warm_up_head()
        trainer.save_checkpoint(checkpoint, 0)
    steps_done, losses = trainer.load_checkpoint(checkpoint), []
    schedule = [(stage, rate) for stage in STAGES for rate in np.linspace(*stage.rates, stage.step_count).tolist()]
    for step, (stage, rate) in list(enumerate(schedule))[steps_done:]:
        losses.append(trainer.run_step(step, stage, rate))
        if (step + 1) % 25 == 0:
            print(f"{time.strftime('%X')} {stage.name} {step + 1}: loss {np.mean(losses[-25:]):.4f}", flush=True)
            save_file(trainer.averaged, arguments.work / f"{stage.name}.safetensors")
            trainer.save_checkpoint(checkpoint, step + 1)


if __name__ == "__main__":
    main()
