"""Fine-tunes a torchvision ResNet on an image folder with train/ and test/, as `wick train` does.

    python finetune.py --data FOLDER --weights model.safetensors --size 64 --epochs 3

The order of the samples is wick's. The new head and the flips come from other random numbers.
"""

import argparse
from pathlib import Path

import torch
import torch.nn.functional as F
from safetensors.torch import load_file
from torch import nn
from torch.utils.data import DataLoader, DistributedSampler
from torchvision import datasets, models
from torchvision import transforms as T

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--weights", type=Path, required=True, help="a safetensors file")
    parser.add_argument("--model", choices=("resnet18", "resnet50"), default="resnet18")
    parser.add_argument("--size", type=int, default=224)
    parser.add_argument("--epochs", type=int, default=10)
    parser.add_argument("--batch-size", type=int, default=64)
    parser.add_argument("--lr", type=float, default=0.001)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    return parser.parse_args()


def pictures(folder: Path, size: int, *augment: nn.Module) -> datasets.ImageFolder:
    steps = [T.Resize(size), T.CenterCrop(size), *augment, T.ToTensor(), T.Normalize(MEAN, STD)]
    return datasets.ImageFolder(folder, T.Compose(steps))


def with_new_head(name: str, weights: Path, classes: int) -> nn.Module:
    model = models.get_model(name, num_classes=classes)
    model.load_state_dict(load_file(weights) | model.fc.state_dict(prefix="fc."))
    return model


def main() -> None:
    args = parse()
    torch.set_num_threads(args.threads)
    torch.manual_seed(args.seed)
    train_set = pictures(args.data / "train", args.size, T.RandomHorizontalFlip())
    test_set = pictures(args.data / "test", args.size)
    sampler = DistributedSampler(train_set, num_replicas=1, rank=0, seed=args.seed)
    batches = DataLoader(train_set, args.batch_size, sampler=sampler)

    model = with_new_head(args.model, args.weights, len(train_set.classes))
    optimizer = torch.optim.AdamW(model.parameters(), args.lr)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.epochs * len(batches))
    for epoch in range(args.epochs):
        sampler.set_epoch(epoch)
        model.train()
        loss_sum = 0.0
        for images, labels in batches:
            optimizer.zero_grad()
            loss = F.cross_entropy(model(images), labels)
            loss.backward()
            optimizer.step()
            schedule.step()
            loss_sum += loss.item() * len(labels)

        model.eval()
        with torch.no_grad():
            correct = sum(
                int((model(images).argmax(1) == labels).sum())
                for images, labels in DataLoader(test_set, args.batch_size)
            )
        print(
            f"Epoch {epoch + 1}/{args.epochs}: training loss {loss_sum / len(train_set):.4f}, "
            f"accuracy {correct}/{len(test_set)} ({100 * correct / len(test_set):.2f}%)"
        )


if __name__ == "__main__":
    main()
