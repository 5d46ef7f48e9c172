"""wick-gpt2 and wick generate, on tiny models, against GPT-2 in plain Python."""

import json
import math
import random
import struct
import zipfile
from array import array

from files import read_safetensors, split_safetensors, write_safetensors
from harness import BIN, DEVICE, AppTest, added_calls, cpu_only, main, needs_mpi

SENTENCE = "the quick fox, größer than 犬, jumps.\n"
END, LENGTH, FEATURES, HEADS = 256, 16, 16, 2
SMALL = ["--layers", 2, "--features", FEATURES, "--heads", HEADS, "--length", LENGTH]


def write_tokenizer(path):
    """Each byte is the token of its own number."""
    shown = [*range(33, 127), *range(161, 173), *range(174, 256)]
    hidden = [byte for byte in range(256) if byte not in shown]
    vocabulary = {chr(byte if byte in shown else 256 + hidden.index(byte)): byte for byte in range(256)}
    bytewise = {"type": "ByteLevel", "add_prefix_space": False}
    model = {"type": "BPE", "vocab": vocabulary, "merges": []}
    added = [{"id": END, "content": "<|endoftext|>", "special": True, "normalized": False}]
    path.write_text(
        json.dumps({"model": model, "pre_tokenizer": bytewise, "decoder": bytewise, "added_tokens": added})
    )


def shard(tokens, magic=20240520, version=1, code="H"):
    return struct.pack("<3i1012x", magic, version, len(tokens)) + array(code, list(tokens)).tobytes()


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


def softmax(scores):
    weights = [math.exp(score - max(scores)) for score in scores]
    return [weight / sum(weights) for weight in weights]


class Reference:
    def __init__(self, folder):
        self.weights = {
            key.removeprefix("transformer."): value
            for key, value in read_safetensors(folder / "model.safetensors")[1].items()
        }

    def row(self, table, index):
        return self.weights[f"{table}.weight"][index * FEATURES :][:FEATURES]

    def project(self, name, x):
        weight, bias = self.weights[f"{name}.weight"], self.weights[f"{name}.bias"]
        return [b + dot(x, weight[i :: len(bias)]) for i, b in enumerate(bias)]

    def norm(self, name, x):
        x = [value - sum(x) / FEATURES for value in x]
        scale = (dot(x, x) / FEATURES + 1e-5) ** -0.5
        return [
            v * scale * w + b
            for v, w, b in zip(x, self.weights[f"{name}.weight"], self.weights[f"{name}.bias"], strict=True)
        ]

    def logits(self, tokens):
        """Those after each token."""
        size, seen = FEATURES // HEADS, {0: [], 1: []}
        for place, token in enumerate(tokens):
            x = list(map(sum, zip(self.row("wte", token), self.row("wpe", place), strict=True)))
            for layer, earlier in seen.items():
                earlier.append(self.project(f"h.{layer}.attn.c_attn", self.norm(f"h.{layer}.ln_1", x)))
                mixed = []
                for at in range(0, FEATURES, size):
                    query = earlier[-1][at:][:size]
                    weights = softmax(
                        [dot(query, each[FEATURES + at :][:size]) / size**0.5 for each in earlier]
                    )
                    mixed += [
                        dot(weights, [each[2 * FEATURES + at + i] for each in earlier]) for i in range(size)
                    ]
                x = list(map(sum, zip(x, self.project(f"h.{layer}.attn.c_proj", mixed), strict=True)))
                wide = self.project(f"h.{layer}.mlp.c_fc", self.norm(f"h.{layer}.ln_2", x))
                wide = [v / 2 * (1 + math.tanh((2 / math.pi) ** 0.5 * (v + 0.044715 * v**3))) for v in wide]
                x = list(map(sum, zip(x, self.project(f"h.{layer}.mlp.c_proj", wide), strict=True)))
            x = self.norm("ln_f", x)
            yield [dot(x, self.row("wte", index)) for index in range(END + 1)]


class Gpt2(AppTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.tokenizer, cls.text, cls.learned = cls.root / "tokenizer.json", cls.root / "text.txt", None
        write_tokenizer(cls.tokenizer)
        cls.text.write_text(SENTENCE * 11, encoding="utf-8")

    def command(self, app, *flags, out):
        common = ["--data", self.text, "--tokenizer", self.tokenizer, "--out", out, "--device", DEVICE]
        return [BIN / f"wick-{app}", *common, *([] if "--weights" in flags else SMALL), *flags]

    def file(self, content, suffix=".txt"):
        path = self.new_path().with_suffix(suffix)
        path.write_bytes(content)
        return path

    def trained(self):
        """On the CPU, it has learned the sentence by heart."""
        if self.learned is None:
            text = self.file(SENTENCE.encode() * 300)
            flags = [
                "--data",
                text,
                "--lr",
                0.02,
                "--step-tokens",
                8 * LENGTH,
                "--epochs",
                4,
                "--device",
                "cpu",
            ]
            type(self).learned = self.train("gpt2", *flags, *([] if DEVICE == "cpu" else ["--max-steps", 20]))
        return self.learned

    def generate(self, model, *flags):
        return self.spawn([BIN / "wick", "generate", model, "--device", DEVICE, *flags])

    def generated(self, *flags):
        return self.succeeds(self.generate(self.trained().path, *flags)).stdout

    def test_generated_logits_are_the_references_also_past_the_context(self):
        path = self.new_path()
        expected = Reference(self.trained().path)
        for precision, error in (("fp32", 1e-3), ("bf16", 0.3)):
            self.generated(
                "the quick fo",
                "--tokens",
                7,
                "--temperature",
                0,
                "--precision",
                precision,
                "--logits",
                path,
                "--overwrite",
            )
            with zipfile.ZipFile(path) as arrays:
                tokens = array("q", arrays.read("tokens.npy")[-7 * 8 :])
                logits = array("f", arrays.read("logits.npy")[-7 * 4 * (END + 1) :])
            text = [*b"the quick fo", *tokens]
            rows = [*expected.logits(text[:16])][11:] + [*expected.logits(text[9:18])][7:]
            wanted = [logit for row in rows for logit in row]
            self.assertLess(max(abs(a - b) for a, b in zip(logits, wanted, strict=True)), error)
        self.fails(self.generate(self.trained().path, "the", "--logits", path), "--overwrite")

    def test_the_perplexity_covers_each_test_token_once(self):
        run = self.train("gpt2", "--weights", self.trained().path, "--epochs", 0, "--batch-size", 2)
        tokens = self.text.read_bytes()
        tokens = tokens[-(len(tokens) // 10) :]
        expected, losses = Reference(self.trained().path), []
        for at in range(0, len(tokens) - 1, LENGTH):
            window = tokens[at : at + LENGTH + 1]
            losses += [
                -math.log(softmax(row)[token])
                for row, token in zip(expected.logits(window[:-1]), window[1:], strict=True)
            ]
        result = run.description()["result"]
        mean = sum(losses) / len(losses)
        self.assert_close(
            [result["test_loss"], result["test_metrics"]["perplexity"]], [mean, math.exp(mean)], 2e-3
        )

    def test_a_step_does_not_depend_on_its_batches(self):
        flags = ["--step-tokens", 4 * LENGTH, "--precision", "fp32", "--lr", 0.01]
        whole = self.train("gpt2", *flags, "--peak-tflops", 0.001, "--warm-up", 2)
        self.assertRegex(whole.stdout, r"Step 6 .* \d+ tokens/s, [\d.]+% of the peak")
        self.assertAlmostEqual(whole.records("epoch")[0]["lr"], 0.01 * (1 + math.cos(math.pi * 4 / 5)) / 2)
        self.assert_close(
            self.train("gpt2", *flags, "--batch-size", 1, "--warm-up", 2).losses(), whole.losses(), 1e-4
        )

    @needs_mpi
    @cpu_only
    def test_a_resume_on_other_ranks_keeps_the_step(self):
        flags = ["--step-tokens", 4 * LENGTH, "--weight-decay", 0.5]
        first = self.train("gpt2", *flags, "--max-steps", 3)
        resumed = self.train("gpt2", "--resume", "--epochs", 1, out=first.path, ranks=2)
        self.assert_close(resumed.losses(), self.train("gpt2", *flags).losses(), 1e-4)

    def test_a_steady_step_on_a_gpu_is_one_graph(self):
        if DEVICE != "cuda":
            self.skipTest("only a GPU has graphs")
        runs, counters = [], []
        for flags in (["--max-steps", 3], ["--max-steps", 5], ["--max-steps", 5, "--no-graph"]):
            log = self.new_path()
            runs.append(
                self.train(
                    "gpt2",
                    "--step-tokens",
                    5 * LENGTH,
                    "--batch-size",
                    1,
                    *flags,
                    env={"WICK_SIM_COUNTERS": log},
                )
            )
            counters.append(json.loads(log.read_text()))
        added = added_calls(*counters[:2])
        # Beside its graph, a step gets two tensors of each batch, and the rates of two groups.
        calls = [added.get(name) for name in ("graph_launches", "kernel_launches", "library_calls")]
        self.assertEqual(calls, [2, 2 * (2 * 5 + 2), None])
        self.assertEqual(counters[1]["misaligned_products"], 0)
        self.assert_same_run(*runs[1:])

    @cpu_only
    def test_a_text_as_people_save_it_and_its_shards_give_the_same_run(self):
        # It spans several pieces, whose ends fall inside characters and between line ends.
        dice = random.Random(0)
        text = "".join(dice.choice(["犬", "\n", "a b", "😀"]) for _ in range(60_000))
        tokens, folder = text.encode(), self.new_path()
        folder.mkdir()
        cut = len(tokens) - len(tokens) // 10
        (folder / "x_train_1.bin").write_bytes(shard(tokens[:cut]))
        (folder / "x_val_0.bin").write_bytes(shard(tokens[cut:], 20240801, 7, "I"))
        windows = text.replace("\n", "\r\n")
        sources = [
            self.file(content) for content in (tokens, windows.encode("utf-8-sig"), windows.encode("utf-16"))
        ]
        first, *others = (
            self.train("gpt2", "--data", source, "--max-steps", 2)
            for source in (*sources, self.file(shard(tokens)), folder)
        )
        for other in others:
            self.assert_same_run(other, first)

    @cpu_only
    def test_bad_data_and_flags_are_named(self):
        tokens = list(range(200))
        for flags, message in (
            (["--data", self.file(b"caf\xe9 " * 99)], "line 1 has other bytes"),
            (["--data", self.file(b"")], "too short"),
            (["--data", self.file(shard(tokens)[:-1])], "200 tokens take 1424 bytes"),
            (["--data", self.file(shard(tokens, version=2))], "version is 2"),
            (["--data", self.file(bytes(2000), ".bin")], "magic number"),
            (["--data", self.file(shard([300, *tokens]))], "token 300"),
            (["--data", self.data], "needs shards"),
            (["--step-tokens", 100], "multiple of"),
            (["--heads", 3], "3 --heads"),
            (["--weights", self.trained().path, "--layers", 3], "--weights decides"),
            (["--weights", self.trained().path, "--length", 17], "at most 16"),
        ):
            with self.subTest(message):
                self.fails(self.start("gpt2", *flags), message, code=2)

    @cpu_only
    def test_it_streams_what_it_has_learned_and_a_seed_decides_the_draws(self):
        count = 2 * len(SENTENCE.encode()) - 3
        self.assertEqual(self.generated("the", "--tokens", count, "--temperature", 0), SENTENCE * 2 + "\n")
        self.assertEqual(self.generated("fox, gr", "--tokens", 1, "--top-k", 1), "fox, gr\ufffd\n")
        hot = ["--temperature", 5, "--top-p", 0.99, "--tokens", 30]
        texts = [self.generated(*hot, "--seed", seed, "--", "-[a,b]") for seed in (1, 1, 2)]
        self.assertTrue(texts[0].startswith("-[a,b]") and texts[0] == texts[1] != texts[2], texts)
        self.assertRegex(
            self.succeeds(self.generate(self.trained().path, "--speed")).stderr, r"[\d.]+ a second"
        )
        self.fails(self.generate(self.trained().path, "a" * 17), "17 tokens", "at most 16", code=2)
        self.assertIn(
            "int64[batch, size1]",
            self.succeeds(self.spawn([BIN / "wick", "show", self.trained().path / "model.onnx"])).stdout,
        )

    @cpu_only
    def test_a_published_folder_is_read_or_refused_by_name(self):
        folder, run = self.new_path(), self.trained().path
        folder.mkdir()
        tensors = [
            (key.removeprefix("transformer."), *rest)
            for key, *rest in split_safetensors(run / "model.safetensors")[1]
        ]
        table = next(rest for key, *rest in tensors if key == "wte.weight")
        write_safetensors(
            folder / "model.safetensors", [*tensors, ("h.0.attn.bias", *table), ("lm_head.weight", *table)]
        )
        config = json.loads((run / "config.json").read_text())

        def generate(**changes):
            (folder / "config.json").write_text(json.dumps(config | changes))
            return self.generate(folder, "the", "--tokenizer", run, "--temperature", 0)

        self.assertEqual(self.succeeds(generate(eos_token_id=ord(","))).stdout, "the quick fox\n")
        self.fails(generate(model_type="llama"), '"llama"')
        self.fails(generate(activation_function="relu"), "activation_function")
        self.fails(generate(n_layer=-1), "n_layer")
        self.fails(generate(n_embd=65536), "too few")
        self.fails(generate(n_layer=1), "unexpected keys")
        self.fails(self.generate(self.data, "the"), "no config.json")


if __name__ == "__main__":
    main()
