"""GPT-2's training step in PyTorch, with the flags and the lines of wick-gpt2. Its tokens are random."""

import argparse
import time

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LAYERS, HEADS, FEATURES, VOCABULARY = 12, 12, 768, 50257


class Block(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(FEATURES), nn.LayerNorm(FEATURES)
        self.c_attn, self.c_proj = nn.Linear(FEATURES, 3 * FEATURES), nn.Linear(FEATURES, FEATURES)
        self.mlp = nn.Sequential(
            nn.Linear(FEATURES, 4 * FEATURES), nn.GELU("tanh"), nn.Linear(4 * FEATURES, FEATURES)
        )

    def forward(self, x: Tensor) -> Tensor:
        parts = self.c_attn(self.ln_1(x)).chunk(3, -1)
        query, key, value = (part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in parts)
        mixed = F.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.c_proj(mixed.transpose(1, 2).flatten(2))
        added: Tensor = self.mlp(self.ln_2(x))
        return x + added


class Gpt2(nn.Module):
    def __init__(self, vocabulary: int, length: int) -> None:
        super().__init__()
        self.wte, self.wpe = nn.Embedding(vocabulary, FEATURES), nn.Embedding(length, FEATURES)
        self.h = nn.Sequential(*(Block() for _ in range(LAYERS)), nn.LayerNorm(FEATURES))
        for parameter in self.parameters():
            if parameter.dim() == 2:
                nn.init.normal_(parameter, std=0.02)

    def forward(self, tokens: Tensor, following: Tensor) -> Tensor:
        logits = F.linear(self.h(self.wte(tokens) + self.wpe.weight), self.wte.weight)
        return F.cross_entropy(logits.flatten(0, 1), following.flatten())


def adamw(model: nn.Module, lr: float = 6e-4) -> torch.optim.AdamW:
    """As llm.c's recipe has it."""
    groups = [
        {"params": [x for x in model.parameters() if (x.dim() == 2) == decays], "weight_decay": 0.1 * decays}
        for decays in (True, False)
    ]
    return torch.optim.AdamW(groups, lr=lr, betas=(0.9, 0.95), fused=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", choices=("cpu", "cuda"), default="cpu")
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--length", type=int, default=1024)
    parser.add_argument("--max-steps", type=int, default=3)
    parser.add_argument("--compile", action="store_true")
    args = parser.parse_args()
    on_gpu = args.device == "cuda"
    # A GPU gets bfloat16 and llm.c's padded vocabulary, without which its products would be slow.
    model = Gpt2(50304 if on_gpu else VOCABULARY, args.length).to(args.device)
    optimizer = adamw(model)
    loss_of = torch.compile(model) if args.compile else model
    for step in range(1, args.max_steps + 1):
        start = time.perf_counter()
        tokens = torch.randint(VOCABULARY, (2, args.batch_size, args.length), device=args.device)
        with torch.autocast(args.device, torch.bfloat16, enabled=on_gpu):
            loss = loss_of(tokens[0], tokens[1])
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        optimizer.zero_grad()
        value = loss.item()
        speed = tokens[0].numel() / (time.perf_counter() - start)
        print(f"Step {step}: loss {value:.4f}, {speed:.0f} tokens/s", flush=True)


if __name__ == "__main__":
    main()
